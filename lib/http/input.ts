import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { checkHolder, checkNumber, checkText, checkToken } from '../arguments';
import { quote } from '../errors';
import { TTL_MS } from '../locks/config';
import { Problem } from './problems';

const ROOT = '/v1/locks/';
const MAX_BODY_BYTES = 4096;
const MAX_IDEMPOTENCY_KEY_BYTES = 256;

const whole = (field: string, value: unknown, min: number, max: number) =>
  checkNumber(field, value, { min, max, integer: true });

const FIELDS = {
  holder: checkHolder,
  token: checkToken,
  seconds: (value: unknown) => whole('seconds', value, TTL_MS.min / 1000, TTL_MS.max / 1000),
  wait: (value: unknown) => whole('wait', value, 0, 3600),
};

type Field = keyof typeof FIELDS;
type Values = { [F in Field]: ReturnType<(typeof FIELDS)[F]> };

const invalid = (detail: string) => new Problem('invalid-request', detail);

/** Turns the complaint of one of the library's checks into a 400. */
function checked<T>(check: () => T): T {
  try {
    return check();
  } catch (error) {
    throw invalid(
      error instanceof URIError ? 'name must be percent-encoded UTF-8.' : (error as Error).message,
    );
  }
}

/** The lock's name in a request's path. */
export function nameIn(path: string): string {
  if (!path.startsWith(ROOT)) throw new Problem('not-found', `Locks are at ${ROOT}{name}.`);
  const encoded = path.slice(ROOT.length);
  // Taken as it stands, a stray slash would give its caller a different lock from everyone else's.
  if (/^\/|\/\/|\/$/.test(encoded)) {
    throw invalid('name has a stray slash. Remove it, or write it as %2F if it belongs there.');
  }
  return checked(() => checkText('name', decodeURIComponent(encoded)));
}

/** A short digest of the request's `Idempotency-Key`, if it has one. */
export function requestIdOf({ headers }: IncomingMessage): string | undefined {
  const key = headers['idempotency-key'];
  if (key === undefined) return undefined;
  const text = checked(() => checkText('Idempotency-Key', key, MAX_IDEMPOTENCY_KEY_BYTES));
  return createHash('sha256').update(text).digest('base64url').slice(0, 22);
}

/** Reads to the end even past the limit, since a client may not listen until it has sent all. */
function bytesOf(request: IncomingMessage): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    request.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= MAX_BODY_BYTES) chunks.push(chunk);
      else reject(new Problem('body-too-large', `The limit is ${MAX_BODY_BYTES} bytes.`));
    });
    request.on('end', () => resolve(Buffer.concat(chunks)));
    request.on('error', () => reject(invalid('The body was cut short.')));
  });
}

export async function bodyOf(request: IncomingMessage & { body?: unknown }): Promise<unknown> {
  if (!/^application\/json\s*(;|$)/i.test(request.headers['content-type'] ?? '')) {
    throw new Problem('unsupported-media-type', 'Send the header Content-Type: application/json.');
  }
  // Middleware such as express.json() has read it already.
  if (request.readableEnded) return request.body;
  const bytes = await bytesOf(request);
  if (!isUtf8(bytes)) throw invalid('The body must be UTF-8.');
  try {
    return JSON.parse(bytes.toString().trim()); // Trimming also drops a byte order mark.
  } catch (error) {
    throw invalid(`The body is not JSON: ${(error as Error).message}.`);
  }
}

/** The fields of a query, for clients and proxies that will not send a body with DELETE. */
export function fieldsInQuery(query: string): unknown {
  const { token, ...rest } = Object.fromEntries(new URLSearchParams(query));
  return { ...rest, token: token !== undefined && /^\d+$/.test(token) ? Number(token) : token };
}

/** Checks a body's fields. A null counts as left out, which is how many languages write that. */
export function fieldsOf<Required extends Field, Optional extends Field = never>(
  body: unknown,
  required: readonly Required[],
  optional: readonly Optional[] = [],
): Pick<Values, Required> & Partial<Pick<Values, Optional>> {
  if (typeof body !== 'object' || body === null || Array.isArray(body)) {
    throw invalid(`The body must be a JSON object with ${required.join(' and ')}.`);
  }
  const known: readonly string[] = [...required, ...optional];
  const values: Record<string, unknown> = {};
  for (const [field, value] of Object.entries(body as Record<string, unknown>)) {
    if (!known.includes(field)) {
      throw invalid(`There is no field ${quote(field)}. This request takes ${known.join(', ')}.`);
    }
    if (value !== null && value !== undefined) {
      values[field] = checked(() => FIELDS[field as Field](value));
    }
  }
  const missing = required.find((field) => !(field in values));
  if (missing) throw invalid(`${missing} is required.`);
  return values as Values;
}
