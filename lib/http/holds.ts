import { Batcher } from '../batch/batcher';
import { DetachedLease } from '../lease/detached-lease';
import type { ClientContext } from '../locks/client-context';
import { acquire } from '../queue/acquire';
import type { EntryOwner } from '../queue/entry-owner';
import { encodeEntryValue, entryValueOf, type EntryValue } from '../queue/entry-value';
import { entryKey } from '../queue/keys';
import { EXCLUSIVE } from '../queue/mode';
import { readFront } from '../queue/reads';
import { absent, unchanged } from '../store/compares';
import { failedAs, type Compare, type KeyValue, type Read } from '../store/store';

/** How a caller names its hold. */
export interface HoldId {
  readonly name: string;
  readonly holder: string;
  readonly token: number;
}

export interface TakeRequest {
  readonly name: string;
  readonly holder: string;
  readonly seconds: number;
  /** The same for each repeat of a request that has an `Idempotency-Key`. */
  readonly requestId: string | undefined;
  readonly signal: AbortSignal;
}

/** An entry on a lease of its own, which has all of its `seconds` left. */
export interface DetachedHold {
  readonly token: number;
  readonly seconds: number;
  readonly lease: DetachedLease;
}

/** The put of an entry on a lease that is granted for it. */
interface EntryPut {
  readonly keyOn: (lease: DetachedLease) => string;
  readonly value: EntryValue;
  readonly when: Compare;
  readonly seconds: number;
  /** The request that takes the hold by this put. A renewal has none. */
  readonly taker: TakeRequest | undefined;
}

/** A waiter outlasts its server by this long at most, whatever `seconds` it has asked for. */
const WAITER_TTL_MS = 10_000;

/** Keeps an entry alive from its grant until it is on a lease of its own. */
const WHILE_DETACHING: EntryOwner = {
  onTimer: () => Infinity,
  wake: () => undefined,
  onLeaseEnded: () => undefined,
};

/** Takes, renews and releases holds on detached leases, from nothing but what is in etcd. */
export class DetachedHolds {
  /** Not the client's, where a renewal's read could wait behind a flood of joins. */
  readonly #reader: Batcher;

  constructor(private readonly context: ClientContext) {
    this.#reader = new Batcher(context.requester);
  }

  /** The entry at the front of a lock's queue, which holds it. */
  async front(name: string, signal?: AbortSignal): Promise<KeyValue | undefined> {
    return (await this.#read(readFront(this.context.keys.queue(name)), signal))[0];
  }

  queue(name: string): Promise<readonly KeyValue[]> {
    return this.#read({ op: 'read', ...this.context.keys.queue(name) });
  }

  /** The whole seconds that an entry has left unless it is renewed. Null where it has no lease. */
  async secondsLeft(entry: KeyValue): Promise<number | null> {
    return entry.lease === '0' ? null : await this.#leaseOf(entry).remainingSeconds();
  }

  /** Resolves to undefined, having left nothing in etcd, where the lock's queue is not empty. */
  takeIfFree(request: TakeRequest): Promise<DetachedHold | undefined> {
    const { name, holder, seconds, requestId } = request;
    const queue = this.context.keys.queue(name);
    const keyOn = ({ id }: DetachedLease) => entryKey(queue, BigInt(id).toString(16), 0);
    const value = { holder, mode: EXCLUSIVE, queuedAt: Date.now(), request: requestId };
    const put = { keyOn, value, when: absent(queue), seconds, taker: request };
    return this.context.finishBeforeClose(this.#putOnNewLease(put));
  }

  /**
   * Waits in the queue as any caller of the client does, and at the grant moves the entry to a lease
   * of its own. Resolves to undefined where the entry was lost in between.
   */
  async takeInTurn(request: TakeRequest, timeoutMs: number): Promise<DetachedHold | undefined> {
    const { name, holder, seconds, signal } = request;
    const ttlMs = Math.min(seconds * 1000, WAITER_TTL_MS);
    const wait = {
      name,
      names: [name],
      mode: EXCLUSIVE,
      holder,
      ttlMs,
      waits: true,
      detachable: true,
    };
    const { entry, token } = await acquire(
      this.context.queues,
      { ...wait, timeoutMs, signal },
      (entry, token) => {
        entry.handOverTo(WHILE_DETACHING);
        return { entry, token };
      },
    );
    try {
      for await (const version of this.#versions(name, token)) {
        const hold = await this.#move(version, seconds, request);
        if (hold) {
          entry.detach();
          return hold;
        }
      }
      return undefined;
    } finally {
      // A repeat of the request may have taken the key over by now. If it is still on the shared
      // lease instead, that lease's audit removes it.
      if (request.requestId === undefined) void entry.leave();
      else entry.detach();
    }
  }

  /**
   * The hold that an earlier copy of this request took, if `front` is that. It gets a new lease, since
   * the earlier copy's server revokes its own if it finds that its caller has gone.
   */
  async takeAgain(request: TakeRequest, front: KeyValue): Promise<DetachedHold | undefined> {
    const { name, holder, seconds, requestId } = request;
    const value = entryValueOf(front);
    if (requestId === undefined || value.request !== requestId || value.holder !== holder) {
      return undefined;
    }
    for await (const entry of this.#versions(name, front.createRevision)) {
      const hold = await this.#move(entry, seconds);
      if (!hold) continue;
      this.discard(this.#leaseOf(entry));
      return hold;
    }
    return undefined;
  }

  /** Resolves to the seconds that the hold now has, or to undefined where it is not held. */
  async renew(id: HoldId, asked?: number): Promise<number | undefined> {
    for await (const entry of this.#versions(id.name, id.token)) {
      const { holder, seconds, term = 0 } = entryValueOf(entry);
      // An entry that is not detached may share its lease with others.
      if (holder !== id.holder || seconds === undefined) break;
      const resized = asked !== undefined && asked !== seconds;
      const renewal = resized ? undefined : await this.#leaseOf(entry).renew(entry);
      if (renewal?.is === 'gone') continue;
      if (renewal && renewal.term <= term) return seconds;
      // A lease's TTL is fixed. And one from before an election can be revoked by the old leader.
      try {
        const moved = await this.#move(entry, asked ?? seconds);
        if (!moved) continue;
        this.discard(this.#leaseOf(entry));
        return moved.seconds;
      } catch (error) {
        if (renewal && failedAs((error as Error).cause, 'no-space')) return seconds;
        throw error;
      }
    }
    return undefined;
  }

  /** Resolves to whether the hold was there to release. */
  async release(id: HoldId): Promise<boolean> {
    let held = false;
    for await (const entry of this.#versions(id.name, id.token)) {
      const { holder, seconds } = entryValueOf(entry);
      if (holder !== id.holder || seconds === undefined) break;
      await this.#leaseOf(entry).revoke();
      held = true;
    }
    return held;
  }

  /** A client that is closing gives the revocation a moment, as it does for its own leases. */
  discard(lease: DetachedLease): void {
    void this.context.finishBeforeClose(lease.discard());
  }

  /** The entry that holds with this token, and then again each time that it has moved meanwhile. */
  async *#versions(name: string, token: number): AsyncGenerator<KeyValue> {
    for (let seen = 0; ;) {
      const entry = await this.front(name);
      if (entry?.createRevision !== token || entry.modRevision === seen) return;
      seen = entry.modRevision;
      yield entry;
    }
  }

  #move(entry: KeyValue, seconds: number, taker?: TakeRequest): Promise<DetachedHold | undefined> {
    const value = { ...entryValueOf(entry), ...(taker && { request: taker.requestId }) };
    const put = { keyOn: () => entry.key, value, when: unchanged(entry), seconds, taker };
    return this.context.finishBeforeClose(this.#putOnNewLease(put));
  }

  async #putOnNewLease({
    keyOn,
    value,
    when,
    seconds,
    taker,
  }: EntryPut): Promise<DetachedHold | undefined> {
    const { lease, granted } = await DetachedLease.grant(this.context.requester, seconds);
    const stored = encodeEntryValue({ ...value, seconds: granted.ttlSeconds, term: granted.term });
    try {
      if (taker) this.context.queues.throwIfClosing();
      const token = await lease.attach(keyOn(lease), stored, when, taker?.signal);
      if (token !== undefined) return { token, seconds: granted.ttlSeconds, lease };
    } catch (error) {
      // The entry may be on the new lease, where it must stay if its caller has the token already.
      if (taker) this.discard(lease);
      throw error;
    }
    this.discard(lease);
    return undefined;
  }

  #leaseOf(entry: KeyValue): DetachedLease {
    return new DetachedLease(this.context.requester, entry.lease);
  }

  /** Every request starts with a read, so those that arrive together share a transaction. */
  async #read(read: Read, signal?: AbortSignal): Promise<readonly KeyValue[]> {
    return (await this.#reader.query([read], { signal })).found[0] ?? [];
  }
}
