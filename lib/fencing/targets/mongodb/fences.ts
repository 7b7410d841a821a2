import { randomUUID } from 'node:crypto';
import type { Binary, ClientSession, Collection, Db, Filter } from 'mongodb';
import { FencedError } from '../../../errors';
import { fenceGone, fenceUnreadable } from '../../damage';
import type { Call, Fence } from '../../target';
import { evict, EVICT_AFTER_MS, whenUnblocked } from './waiting';

/** The `_id` of the floor. A name is a string, so none can be taken for it. */
const FLOOR = 0;
const PAGE = 1000;
const MAJORITY = { w: 'majority' } as const;

interface FenceDocument {
  _id: string | typeof FLOOR;
  format: number;
  token: number;
  /** Random. It tells this document from one of the same name that was pruned. */
  generation: string;
  /** The only session whose transaction can have the document, and so the one to end. */
  session?: Binary;
  /** Counted only so that each transaction changes the document. */
  writes?: number;
}

/** A fence that a writer has raised, and the documents that it found there. */
export interface RaisedFence extends Fence {
  readonly generations: readonly string[];
}

const isReadable = ({ format, token, generation }: FenceDocument) =>
  format === 1 && Number.isSafeInteger(token) && typeof generation === 'string';

const documentsOf = ({ names, token, generations }: RaisedFence): Filter<FenceDocument> => ({
  _id: { $in: [...names] },
  format: 1,
  token,
  generation: { $in: [...generations] },
});

/** The collection of fences in one database. */
export class Fences {
  readonly #db: Db;
  readonly #collection: Collection<FenceDocument>;
  readonly #where: string;

  constructor(db: Db, name: string) {
    this.#db = db;
    // Whatever the application has chosen for its own data.
    this.#collection = db.collection(name, {
      readPreference: 'primary',
      readConcern: { level: 'local' },
      promoteValues: true,
      raw: false,
    });
    this.#where = `collection ${this.#collection.namespace}`;
  }

  /**
   * Resolves to the generations of the raised documents. No transaction is used, since a process that
   * froze in one would block its successor.
   */
  async raise(fence: Fence, signal: AbortSignal): Promise<string[]> {
    await this.check(fence);
    for (const name of fence.names) {
      await whenUnblocked((limit) => this.#raiseOne(name, fence.token, limit), {
        signal,
        firstMs: EVICT_AFTER_MS,
        onBlocked: () => this.#evictOlder(name, fence.token),
      });
    }
    // A document that the raise made anew may replace a higher one, which only the floor remembers.
    const raised = await this.#checkPresent(fence);
    await this.check({ ...fence, names: [] });
    return raised.map(({ generation }) => generation);
  }

  /** Rejects where a name or the floor has a higher token, and resolves to the names' documents. */
  async check({ names, token }: Fence): Promise<FenceDocument[]> {
    const found = await this.#collection.find({ _id: { $in: [...names, FLOOR] } }).toArray();
    if (!found.every(isReadable)) throw fenceUnreadable(this.#where);
    const highest = Math.max(...found.map((each) => each.token));
    if (highest > token) throw new FencedError(token, highest);
    return found.filter(({ _id }) => _id !== FLOOR);
  }

  /** For a writer whose documents no longer match. One that a restore has set back is raised again. */
  async recover(fence: RaisedFence, signal: AbortSignal): Promise<RaisedFence> {
    const found = await this.#checkPresent(fence);
    const intact = ({ token, generation }: FenceDocument) =>
      token === fence.token && fence.generations.includes(generation);
    if (found.every(intact)) return fence;
    return { ...fence, generations: await this.raise(fence, signal) };
  }

  /** Records, where others can read it, which session is about to take the documents. */
  async announce(fence: RaisedFence, session: ClientSession, signal: AbortSignal): Promise<void> {
    const update = { $set: { session: session.id?.id as Binary } };
    const options = { session, writeConcern: { w: 1, journal: false } };
    await whenUnblocked(
      (limit) => this.#collection.updateMany(documentsOf(fence), update, { ...options, ...limit }),
      { signal, firstMs: 20 },
    );
  }

  /**
   * Writes the documents in the session's transaction, so that no raise can pass before that ends. A
   * read would not do, since it sees a snapshot and blocks no one. Resolves to whether all matched.
   */
  async take(fence: RaisedFence, session: ClientSession): Promise<boolean> {
    const { matchedCount } = await this.#collection.updateMany(
      { ...documentsOf(fence), session: session.id?.id },
      { $inc: { writes: 1 } },
      { session },
    );
    return matchedCount === fence.names.length;
  }

  async prune(floor: number, { signal, progress }: Call): Promise<number> {
    await this.check({ names: [], token: Infinity });
    await this.#raiseOne(FLOOR, floor);
    const below = { format: 1, token: { $lt: floor } };
    let removed = 0;
    for (let after = ''; ; progress()) {
      signal.throwIfAborted();
      const page = await this.#collection
        .find({ _id: { $gt: after } }, { projection: { _id: 1 }, sort: { _id: 1 }, limit: PAGE })
        .toArray();
      const last = page.at(-1)?._id as string | undefined;
      if (last === undefined) return removed;
      const filter = { ...below, _id: { $gt: after, $lte: last } };
      const deleted = await this.#collection.deleteMany(filter, { writeConcern: MAJORITY });
      removed += deleted.deletedCount;
      after = last;
    }
  }

  async #checkPresent(fence: Fence): Promise<FenceDocument[]> {
    const found = await this.check(fence);
    if (found.length === fence.names.length) return found;
    await this.check({ ...fence, names: [] }); // It may have been pruned during that read.
    throw fenceGone(this.#where);
  }

  #raiseOne(_id: FenceDocument['_id'], token: number, limit = {}): Promise<unknown> {
    return this.#collection.updateOne(
      { _id },
      { $max: { token }, $setOnInsert: { format: 1, generation: randomUUID() } },
      { upsert: true, writeConcern: MAJORITY, ...limit },
    );
  }

  async #evictOlder(name: string, token: number): Promise<void> {
    const older = await this.#collection.findOne({ _id: name, token: { $lt: token } });
    // A user who may not end that session waits for the server's own limit on a transaction.
    if (older?.session) await evict(this.#db, older.session).catch(() => undefined);
  }
}
