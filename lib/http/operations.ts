import { LockHeldError, quote } from '../errors';
import type { ClientContext } from '../locks/client-context';
import { stateOf, type EntryInfo } from '../queue/inspect';
import type { KeyValue } from '../store/store';
import { DetachedHolds, type DetachedHold, type HoldId, type TakeRequest } from './holds';
import { fieldsOf } from './input';
import { Problem, type Reply } from './problems';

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
    private readonly context: ClientContext,
    private readonly maxWaiters: number,
  ) {
    this.#holds = new DetachedHolds(context);
  }

  /** `gone` aborts when the caller disconnects. */
  async acquire(
    name: string,
    body: unknown,
    requestId: string | undefined,
    gone: AbortSignal,
  ): Promise<Reply> {
    const { holder, seconds, wait = 0 } = fieldsOf(body, ['holder', 'seconds'], ['wait']);
    const request = { name, holder, seconds, requestId, signal: gone };
    const hold = await (wait > 0 ? this.#takeWithin(request, wait * 1000) : this.#takeNow(request));
    if (!hold) throw await this.#held(await this.#holds.front(name));
    // With an `Idempotency-Key`, the caller comes back for the hold, or has had it already.
    if (gone.aborted && requestId === undefined) this.#holds.discard(hold.lease);
    gone.throwIfAborted();
    return { status: 201, body: { token: hold.token, expires_in: hold.seconds } };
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
    const entries = await this.#holds.queue(name);
    const { holders, waiters } = stateOf(entries);
    const [first, ...others] = holders;
    const entry = entries.find(({ createRevision }) => createRevision === first?.token);
    const body = {
      holder: first?.holder ?? null,
      token: first?.token ?? null,
      expires_in: entry ? await this.#holds.secondsLeft(entry) : null,
      shared_with: others.map(summary),
      waiters: waiters.map(summary),
    };
    return { status: 200, body };
  }

  /** One read refuses a try that would otherwise cost a lease and three writes. */
  async #takeNow(request: TakeRequest): Promise<DetachedHold | undefined> {
    this.context.queues.throwIfClosing();
    const front = await this.#holds.front(request.name, request.signal);
    return front ? this.#holds.takeAgain(request, front) : this.#holds.takeIfFree(request);
  }

  async #takeWithin(request: TakeRequest, waitMs: number): Promise<DetachedHold | undefined> {
    if (this.#waiters >= this.maxWaiters) {
      const detail = `This server lets ${this.maxWaiters} requests wait at a time.`;
      throw new Problem('too-many-waiters', detail, { 'Retry-After': 1 });
    }
    const { clock, limits } = this.context.queues;
    const giveUpAt = clock.now() + waitMs;
    this.#waiters++;
    try {
      const surelyWaits = request.requestId === undefined && limits.callersOf(request.name) > 0;
      const hold = surelyWaits ? undefined : await this.#takeNow(request);
      return hold ?? (await this.#holds.takeInTurn(request, Math.max(giveUpAt - clock.now(), 1)));
    } catch (error) {
      if (error instanceof LockHeldError) return undefined;
      throw error;
    } finally {
      this.#waiters--;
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
