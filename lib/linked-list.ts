/** A value's node in a {@link LinkedList}, by which to remove it. */
export interface ListNode<T> {
  readonly value: T;
  previous: ListNode<T> | undefined;
  next: ListNode<T> | undefined;
}

/**
 * Values in order of arrival, any of which can be removed. A `Set` would do, except that one with
 * much turnover keeps removed values alive in its old tables until a full garbage collection.
 */
export class LinkedList<T> {
  #head: ListNode<T> | undefined;
  #tail: ListNode<T> | undefined;

  get first(): T | undefined {
    return this.#head?.value;
  }

  push(value: T): ListNode<T> {
    const node = { value, previous: this.#tail, next: undefined };
    if (this.#tail) this.#tail.next = node;
    else this.#head = node;
    return (this.#tail = node);
  }

  /** Harmless twice. */
  remove(node: ListNode<T>): void {
    const { previous, next } = node;
    if (previous) previous.next = next;
    else if (this.#head === node) this.#head = next;
    else return;
    if (next) next.previous = previous;
    else this.#tail = previous;
    node.previous = node.next = undefined;
  }

  shift(): T | undefined {
    const node = this.#head;
    if (node) this.remove(node);
    return node?.value;
  }

  toArray(): T[] {
    const values: T[] = [];
    for (let node = this.#head; node; node = node.next) values.push(node.value);
    return values;
  }
}
