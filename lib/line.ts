/** A place in a {@link Line}, by which to leave it. */
export interface Place<T> {
  readonly value: T;
  ahead: Place<T> | undefined;
  behind: Place<T> | undefined;
}

/**
 * Values in order of arrival, any of which can leave. A `Set` that many pass through keeps those
 * who have left in its outgrown tables, with all that they refer to, until a full collection.
 */
export class Line<T> {
  #front: Place<T> | undefined;
  #back: Place<T> | undefined;

  get front(): T | undefined {
    return this.#front?.value;
  }

  join(value: T): Place<T> {
    const place = { value, ahead: this.#back, behind: undefined };
    if (this.#back) this.#back.behind = place;
    else this.#front = place;
    return (this.#back = place);
  }

  /** Harmless twice. */
  leave(place: Place<T>): void {
    const { ahead, behind } = place;
    if (ahead) ahead.behind = behind;
    else if (this.#front === place) this.#front = behind;
    else return;
    if (behind) behind.ahead = ahead;
    else this.#back = ahead;
    place.ahead = place.behind = undefined;
  }

  toArray(): T[] {
    const values: T[] = [];
    for (let place = this.#front; place; place = place.behind) values.push(place.value);
    return values;
  }
}
