import type { Lease } from '../lease/lease';
import type { KeyValue } from '../store/store';
import type { Ticket } from './admission';
import { Entry, type Owner } from './entry';
import { Outlook, type Finding } from './outlook';
import type { Manner, View } from './parts';
import { Patience } from './patience';
import type { Queues } from './queues';
import type { Request } from './request';

/** A watch can lose an event, so a waiter reads its queue this often whatever it hears. */
export const LOOK_AGAIN_MS = 5000;
/** A wrong hope costs a whole transaction, so it takes several transactions' worth of free locks. */
export const HOPEFUL_STREAK = 1024;

/** Takes one request from the call to the grant: joins the queue, waits, and joins again if it must. */
export class Waiter implements Owner {
  readonly #queues: Queues;
  readonly #request: Request;
  readonly #outlook: Outlook;
  readonly #patience: Patience;
  readonly #ticket: Ticket;
  readonly #waits: boolean;
  /** A try joins only an empty queue, unless it has seen that it could share with those in it. */
  #manner: Manner;
  #entry: Entry | undefined;
  #wake: (() => void) | undefined;
  #lookAt = Infinity;

  constructor(queues: Queues, request: Request) {
    this.#queues = queues;
    this.#request = request;
    this.#outlook = new Outlook(queues.keys, request);
    this.#patience = new Patience(queues, request, this);
    this.#waits = request.timeoutMs > 0;
    this.#manner = this.#waits ? 'read' : 'if-free';
    this.#ticket = queues.admission.issue(this, request.names, this.#waits);
  }

  /** Ends in the request's `granted` or `failed`, and leaves nothing else behind. */
  async run(): Promise<void> {
    const { names, leases } = this.#request;
    this.#patience.start();
    try {
      if (!this.#waits && this.#ticket.crowded) await this.#peek();
      while (!this.#patience.over) {
        const now = this.#now();
        const admitted = this.#ticket.advance();
        const lease = admitted && leases.find(names.length, now);
        if (lease) {
          const entry = this.#newEntry(lease, now);
          const finding = this.#afterJoin(entry, await this.#join(entry));
          if (finding) await this.#wait(entry, finding);
          this.#dropEntry();
        } else {
          await (admitted ? this.#awaitLease() : this.#sleep());
        }
      }
    } catch (error) {
      this.#dropEntry();
      this.#patience.fail(this.#queues.link.explain(error));
    }
    this.#queues.admission.retire(this.#ticket);
  }

  nudge(): void {
    this.#wake?.();
    this.#wake = undefined;
  }

  tend(now: number): number {
    if (now < this.#lookAt) return this.#lookAt;
    this.nudge();
    return (this.#lookAt = Infinity);
  }

  doubted(): void {
    this.#patience.joinUnanswered();
  }

  /** Having lost its lease, a waiter simply joins again. */
  lose(): void {
    this.nudge();
  }

  /** The wait is over. Whatever is in flight is still seen to its end, and then undone. */
  stop(): void {
    this.#entry?.disown();
    this.nudge();
  }

  #newEntry(lease: Lease, now: number): Entry {
    const keys = this.#outlook.queues.map((queue) => this.#queues.freeKey(queue, lease));
    return (this.#entry = new Entry(this.#request.route, lease, keys, this, now));
  }

  #join(entry: Entry): Promise<View | undefined> {
    return entry.join({
      manner: this.#queues.freeStreak >= HOPEFUL_STREAK ? 'hopeful' : this.#manner,
      label: this.#request.label(entry.lease),
      reads: this.#outlook.firstReads(),
    });
  }

  #afterJoin(entry: Entry, view: View | undefined): Finding | undefined {
    if (view) {
      this.#ticket.joined();
      this.#patience.joinAnswered();
    }
    if (view?.every((ahead) => ahead.length === 0)) this.#queues.freeStreak++;
    else this.#queues.freeStreak = 0;
    return this.#actOn(entry, view);
  }

  /** Grants the entry if it can. Returns what keeps it waiting, if it is to wait. */
  #actOn(entry: Entry, view: View | undefined): Finding | undefined {
    if (!view || this.#patience.over) return undefined;
    const finding = this.#judge(view);
    if (entry.queued && finding.is !== 'clear') return finding;
    if (entry.queued) this.#grant(entry);
    else if (this.#request.claim.mode !== 'exclusive') this.#manner = 'read';
    return undefined;
  }

  /** Throws where the caller cannot wait. */
  #judge(view: View): Finding {
    const finding = this.#outlook.judge(view);
    if (finding.is === 'blocked') {
      if (!this.#waits) throw this.#patience.heldBy(finding.oldest);
      this.#patience.obstacle = finding.oldest;
    }
    return finding;
  }

  #grant(entry: Entry): void {
    if (!entry.lease.valid()) return;
    this.#patience.end();
    entry.unwatch();
    this.#request.granted(entry);
  }

  /** Until the entry is granted or gone, or the wait is over. */
  async #wait(entry: Entry, first: Finding): Promise<void> {
    let waited = false;
    for (let finding: Finding | undefined = first; finding;) {
      if (finding.is === 'blocked') {
        const nudged = this.#watch(entry, finding.blockers);
        if (!waited) this.#request.queued(entry.token);
        waited = true;
        await nudged;
      }
      finding = this.#actOn(entry, await entry.look(this.#outlook.reads(entry.token)));
    }
  }

  #watch(entry: Entry, blockers: readonly KeyValue[]): Promise<void> {
    const nudged = this.#sleep();
    this.#lookAt = this.#now() + LOOK_AGAIN_MS;
    entry.lease.tendBy(this.#lookAt);
    entry.watch(blockers.map(({ key }) => key));
    return nudged;
  }

  /** The entry leaves, unless it has gone to a hold. */
  #dropEntry(): void {
    const entry = this.#entry;
    if (entry && (entry.owner === this || !entry.live)) void entry.leave();
    this.#entry = undefined;
  }

  /** Tries that arrive together would each take a turn at the door. One read can refuse them all. */
  async #peek(): Promise<void> {
    const wanted = () => !this.#patience.over;
    while (wanted() && !this.#ticket.advance()) await this.#sleep();
    this.#ticket.handBack();
    const snapshot = await this.#queues.batcher.read(this.#outlook.firstReads(), wanted);
    if (snapshot) this.#judge(snapshot.view);
  }

  async #awaitLease(): Promise<void> {
    const stopListening = this.#request.leases.request((error) => {
      if (error) this.#patience.fail(this.#queues.link.explain(error));
      else this.nudge();
    });
    await this.#sleep();
    stopListening();
  }

  #sleep(): Promise<void> {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  #now(): number {
    return this.#queues.link.clock.now();
  }
}
