// One shape for every way into a SQL database, so that their specs are written once.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { SqlTarget, SqlTargetOptions } from '../../../../lib/fencing/targets/postgres';
import { FencedWriter } from '../../../../lib/fencing/writer';
import { ROOT, startProxy, type TcpProxy } from '../../../support';

export interface Config {
  host: string;
  port: number;
  user: string;
  database: string;
}

/** A pool or an ORM, connected. */
export interface Access {
  /** The ORM itself. */
  orm?: any;
  /** For an ORM that must be awaited before its first use. */
  ready?: Promise<unknown>;
  target(options?: SqlTargetOptions): SqlTarget<any>;
  /** Runs a statement in a write's `tx`, or else outside any, and gives its rows. */
  sql(text: string, tx?: any): Promise<any[]>;
  /** A transaction with no fence. */
  transaction(work: (tx: any) => Promise<unknown>): Promise<unknown>;
  /** The ORM's own nested transaction, where it has one. */
  nested?(tx: any, work: (tx: any) => Promise<unknown>): Promise<unknown>;
  end(): Promise<unknown>;
}

/** `size` is the most connections that it may make. */
export type Connect = (config: Config, size?: number) => Access;

type Writer = FencedWriter<(tx: any) => unknown, unknown>;

/** A test's own access, and a `name` for its lock and for its row in `items`. */
export interface Db extends Pick<Access, 'sql'> {
  name: string;
  readonly config: Config;
  access: Access;
  /** Another access, which is closed after the test, as is a proxy. */
  connect(config?: Partial<Config>, size?: number): Access;
  proxy(): Promise<TcpProxy>;
  open(token?: number, options?: SqlTargetOptions, access?: Access): Promise<Writer>;
  put(tx: any, value: string, place?: string): Promise<void>;
  read(place?: string): Promise<string | undefined>;
}

const ITEMS = 'CREATE TABLE IF NOT EXISTS items (place varchar(64) PRIMARY KEY, value text)';

/** The shortest wait for a frozen holder. */
export const BRIEF = { idleTimeoutMs: 1000 };

let count = 0;

/** Call it inside a `describe`. */
export function useAccess(server: { config: Config }, connect: Connect): Db {
  const made: Access[] = [];
  const proxies: TcpProxy[] = [];
  const db: Db = {
    name: '',
    get config() {
      return server.config;
    },
    access: undefined as unknown as Access,
    connect(config, size) {
      made.push(connect({ ...server.config, ...config }, size));
      return made.at(-1)!;
    },
    async proxy() {
      proxies.push(await startProxy(server.config.port));
      return proxies.at(-1)!;
    },
    sql: (text, tx) => db.access.sql(text, tx),
    async open(token = 5, options, access = db.access) {
      await access.ready;
      return FencedWriter.open({ name: db.name, token }, access.target(options));
    },
    async put(tx, value, place = db.name) {
      await db.sql(`DELETE FROM items WHERE place = '${place}'`, tx);
      await db.sql(`INSERT INTO items VALUES ('${place}', '${value}')`, tx);
    },
    async read(place = db.name) {
      return (await db.sql(`SELECT value FROM items WHERE place = '${place}'`))[0]?.value;
    },
  };
  beforeEach(async () => {
    db.name = `job${++count}`;
    db.access = db.connect();
    await db.sql(ITEMS);
  });
  afterEach(async () => {
    for (const proxy of proxies) proxy.release();
    await Promise.all(made.splice(0).map((access) => access.end()));
    await Promise.all(proxies.splice(0).map((proxy) => proxy.stop()));
  });
  return db;
}

/** Holding the proxy's traffic back makes this writer look frozen to the server. */
export async function openBehindProxy(db: Db, options?: SqlTargetOptions, size?: number) {
  const proxy = await db.proxy();
  const access = db.connect({ port: proxy.port }, size);
  return { proxy, access, writer: await db.open(5, options, access) };
}

/** Starts a write that stores `value` and then waits for `finish()`. */
export async function startWrite(db: Db, writer: Writer, value: string) {
  let finish!: () => void;
  let written!: Promise<unknown>;
  await new Promise<void>((started, failed) => {
    written = writer.write(async (tx) => {
      await db.put(tx, value);
      started();
      await new Promise<void>((resolve) => (finish = resolve));
    });
    written.catch(failed);
  });
  return {
    finish() {
      finish();
      return written;
    },
  };
}

/** The manual, with each statement on one line. */
export const publishedDdl = () =>
  ['postgres', 'mysql']
    .map((page) => readFileSync(join(ROOT, `docs/stores/${page}.md`), 'utf8'))
    .join('')
    .replace(/\s+/g, ' ')
    .replaceAll('( ', '(')
    .replaceAll(' )', ')');
