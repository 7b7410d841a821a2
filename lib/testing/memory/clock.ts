import { MessageChannel } from 'node:worker_threads';
import { systemClock, type Clock, type Timer } from '../../clock';

/** A caller that polls a lock in a loop would otherwise keep its holder's timers from firing. */
const DEFERRALS_PER_TURN = 1000;

/** Gives the event loop a turn, by a means that no library of fake timers replaces. */
function afterTurn(callback: () => void): void {
  const { port1, port2 } = new MessageChannel();
  port1.once('close', callback).ref();
  port2.close();
}

/** Follows real timers and fake ones, and needs neither to advance for work that is ready. */
export class TestClock implements Clock {
  #now = 0;
  #lastMonotonic = performance.now();
  #lastDate = Date.now();
  #deferrals = 0;

  /** Time passes when either clock says so: `node:test` moves only `Date`, and others freeze it. */
  now(): number {
    const [monotonic, date] = [performance.now(), Date.now()];
    const passed = Math.max(monotonic - this.#lastMonotonic, 0);
    const datePassed = date - this.#lastDate;
    this.#lastMonotonic = monotonic;
    this.#lastDate = date;
    return (this.#now += datePassed > passed + 1 ? datePassed : passed);
  }

  /** What is due already waits for no timer, since fake time may never move again. */
  after(ms: number, callback: () => void): Timer {
    if (ms > 0) {
      return systemClock.after(ms, () => {
        this.#deferrals = 0;
        callback();
      });
    }
    let wanted = true;
    this.defer(() => wanted && callback());
    return { cancel: () => void (wanted = false) };
  }

  /** Uses a promise, since `setImmediate`, `nextTick` and `queueMicrotask` may all be fake. */
  defer(callback: () => void): void {
    if (++this.#deferrals % DEFERRALS_PER_TURN === 0) afterTurn(callback);
    else void Promise.resolve().then(callback);
  }
}
