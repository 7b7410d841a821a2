import type { Work } from '../sql/database';

/** What Drizzle runs its statements through: a driver's client, with the schema, logger and cache. */
export interface DrizzleSession {
  readonly client: object;
  transaction(work: Work<object>): Promise<unknown>;
}

/** The session of a Drizzle database or transaction. */
export const sessionOf = (db: unknown): DrizzleSession | undefined =>
  (db as { session?: DrizzleSession } | undefined)?.session;

/** Runs Drizzle's own transaction on `client`, with every other setting of `session`. */
export function transactionOn(
  session: DrizzleSession,
  client: object,
  work: Work<object>,
): Promise<unknown> {
  const copy = Object.create(session, { client: { value: client } }) as DrizzleSession;
  return copy.transaction(work);
}
