import { LockHeldError, quote } from '../errors';
import type { ClientContext } from '../locks/client-context';
import { stateOf, type EntryInfo } from '../queue/inspect';
import type { KeyValue } from '../store/store';
import { DetachedHolds, type HoldId } from './holds';
import { fieldsOf } from './input';
import { Problem, type Reply } from './problems';
import { discard, take, type Wish } from './take';

/**
 * After a wait, a lease that is older than this is renewed, so that its caller has all of it. One
 * who did not wait counts from its request, which came before the lease.
 */
const FRESH_MS = 100;

const summary = ({ holder, token }: EntryInfo) => ({ holder, token });

function notHolder({ holder, token }: HoldId): Problem {
  return new Problem(
    'not-holder',
    `${quote(holder)} does not hold it with token ${token} through this API. The hold has expired ` +
      'or was released, or it belongs to another. Stop the work.',
  );
}

/** What each method of the API does. */
export class Operations {
  readonly #holds: DetachedHolds;
  #waiters = 0;

  constructor(
    private readonly core: ClientContext,
    private readonly maxWaiters: number,
  ) {
    this.#holds = new DetachedHolds(core);
  }

  /** `gone` aborts when the caller disconnects. */
  async acquire(name: string, body: unknown, gone: AbortSignal): Promise<Reply> {
    const { holder, seconds, wait = 0 } = fieldsOf(body, ['holder', 'seconds'], ['wait']);
    const wish = { name, holder, seconds, waitMs: wait * 1000, signal: gone };
    // One read refuses a try that would otherwise cost a lease and three writes.
    const front = wait === 0 ? await this.#holds.front(name) : undefined;
    if (front) throw await this.#held(front);

    const { token, lease } = await this.#take(wish);
    try {
      const age = this.core.requester.clock.now() - lease.sentAt;
      if (wait > 0 && age > FRESH_MS && !(await this.#holds.renew({ name, holder, token }))) {
        throw await this.#held(await this.#holds.front(name));
      }
      gone.throwIfAborted();
    } catch (error) {
      discard(this.core, [lease]);
      throw error;
    }
    return { status: 201, body: { token, expires_in: lease.timing.ttlMs / 1000 } };
  }

  async renew(name: string, body: unknown): Promise<Reply> {
    const { seconds, ...id } = { name, ...fieldsOf(body, ['holder', 'token'], ['seconds']) };
    const granted = await this.#holds.renew(id, seconds);
    if (granted === undefined) throw notHolder(id);
    return { status: 200, body: { token: id.token, expires_in: granted } };
  }

  async release(name: string, body: unknown): Promise<Reply> {
    const id = { name, ...fieldsOf(body, ['holder', 'token']) };
    if (!(await this.#holds.release(id))) throw notHolder(id);
    return { status: 204 };
  }

  async inspect(name: string): Promise<Reply> {
    const rows = await this.#holds.queue(name);
    const { holders, waiters } = stateOf(rows);
    const [first, ...others] = holders;
    const row = rows.find(({ createRevision }) => createRevision === first?.token);
    const body = {
      holder: first?.holder ?? null,
      token: first?.token ?? null,
      expires_in: row ? await this.#holds.secondsLeft(row) : null,
      shared_with: others.map(summary),
      waiters: waiters.map(summary),
    };
    return { status: 200, body };
  }

  async #take(wish: Wish): ReturnType<typeof take> {
    const waiters = wish.waitMs > 0 ? 1 : 0;
    if (this.#waiters + waiters > this.maxWaiters) {
      const detail = `This server lets ${this.maxWaiters} requests wait at a time.`;
      throw new Problem('too-many-waiters', detail, { 'Retry-After': 1 });
    }
    this.#waiters += waiters;
    try {
      return await take(this.core, wish);
    } catch (error) {
      if (!(error instanceof LockHeldError)) throw error;
      throw await this.#held(await this.#holds.front(wish.name));
    } finally {
      this.#waiters -= waiters;
    }
  }

  async #held(front: KeyValue | undefined): Promise<Problem> {
    const seconds = front ? await this.#holds.secondsLeft(front) : 0;
    const detail =
      seconds === null
        ? 'held by an entry that has no lease'
        : `held for ${seconds} more ${seconds === 1 ? 'second' : 'seconds'}`;
    return new Problem('lock-held', detail, { 'Retry-After': Math.max(seconds ?? 0, 1) });
  }
}
