import { LinkedList } from '../linked-list';
import type { Deadline } from '../requests/deadline';

/** Lets in a limited number of callers at a time, first come first served. */
export class Limiter {
  #active = 0;
  #queue: LinkedList<() => void> | undefined;

  constructor(private readonly capacity: number) {}

  get full(): boolean {
    return this.#active >= this.capacity;
  }

  /** Enters at once, even where it is full. */
  enter(): void {
    this.#active++;
  }

  /** Enters after those who wait already. Only for when it is `full`. */
  async waitToEnter(deadline: Deadline): Promise<void> {
    const queue = (this.#queue ??= new LinkedList());
    let undo: () => void = () => undefined;
    const entered = new Promise<void>((resolve) => {
      const node = queue.push(() => {
        undo = () => this.leave();
        resolve();
      });
      undo = () => queue.remove(node);
    });
    try {
      await deadline.race(entered);
    } catch (error) {
      undo();
      throw error;
    }
  }

  leave(): void {
    this.#active--;
    const letIn = this.full ? undefined : this.#queue?.shift();
    if (!letIn) return;
    this.enter();
    letIn();
  }
}
