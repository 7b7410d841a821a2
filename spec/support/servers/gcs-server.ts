// The part of Cloud Storage's JSON API that the SDK uses for one object, kept in memory. It prints
// its port. `GET /sessions`, which is its own, lists the objects that have unfinished uploads.
import { randomUUID } from 'node:crypto';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { CRC32C, type FileMetadata } from '@google-cloud/storage';
import { bodyOf, type Reply } from '../http-proxy';

interface Upload {
  query: URLSearchParams;
  resource: FileMetadata;
  chunks: Buffer[];
  /** How it ended. */
  reply?: Reply;
}

const objects = new Map<string, { resource: FileMetadata; chunks: Buffer[] }>();
const sessions = new Map<string, Upload>();
let lastGeneration = Date.now() * 1000;

const json = (status: number, value: unknown): Reply => ({
  status,
  headers: { 'content-type': 'application/json; charset=UTF-8' },
  body: JSON.stringify(value),
});
const failure = (code: number, message: string) => json(code, { error: { code, message } });
const sizeOf = (chunks: Buffer[]) => chunks.reduce((sum, chunk) => sum + chunk.length, 0);

/** What an upload's headers say of a customer-supplied key. */
function encryptionIn({ headers }: IncomingMessage): FileMetadata {
  const keySha256 = headers['x-goog-encryption-key-sha256'] as string | undefined;
  return keySha256 ? { customerEncryption: { keySha256 } } : {};
}

/** The access control list is shown only on request, and the checksum of encrypted content only for its key. */
function shown(resource: FileMetadata, query: URLSearchParams, request: IncomingMessage) {
  const locked = resource.customerEncryption && !encryptionIn(request).customerEncryption;
  const acl = query.get('projection') === 'full' ? resource.acl : undefined;
  return { ...resource, acl, crc32c: locked ? undefined : resource.crc32c };
}

function refusal(query: URLSearchParams, live: FileMetadata | undefined): Reply | undefined {
  const fails = (name: string, actual: unknown) => query.has(name) && query.get(name) !== actual;
  const failed =
    fails('ifGenerationMatch', live?.generation ?? '0') ||
    fails('ifMetagenerationMatch', live?.metageneration);
  return failed ? failure(412, 'A precondition did not hold.') : undefined;
}

/** The conditions of an upload are judged at its end. */
function finish({ query, resource: given, chunks }: Upload): Reply {
  const name = query.get('name')!;
  const refused = refusal(query, objects.get(name)?.resource);
  if (refused) return refused;
  const checksum = new CRC32C();
  for (const chunk of chunks) checksum.update(chunk);
  const crc32c = checksum.toString();
  if ((given.crc32c ?? crc32c) !== crc32c) return failure(400, 'The CRC32C does not match.');
  const versions = { generation: `${++lastGeneration}`, metageneration: '1' };
  const resource = { ...given, ...versions, name, crc32c, size: `${sizeOf(chunks)}` };
  if (given.kmsKeyName?.includes('cryptoKeyVersions')) return failure(400, 'Malformed key name.');
  if (given.kmsKeyName) resource.kmsKeyName = `${given.kmsKeyName}/cryptoKeyVersions/1`;
  objects.set(name, { resource, chunks });
  return json(200, { ...resource, acl: undefined });
}

function uploadWhole(query: URLSearchParams, request: IncomingMessage, body: Buffer): Reply {
  const boundary = `\r\n--${/boundary="?([^"]+)/.exec(request.headers['content-type']!)![1]}`;
  const middle = body.indexOf(boundary);
  const partAt = (start: number, end: number) =>
    body.subarray(body.indexOf('\r\n\r\n', start) + 4, end);
  const resource = { ...JSON.parse(partAt(0, middle).toString()), ...encryptionIn(request) };
  const content = partAt(middle, body.lastIndexOf(boundary));
  return finish({ query, resource, chunks: [content] });
}

function startSession(query: URLSearchParams, request: IncomingMessage, body: Buffer): Reply {
  const { headers } = request;
  const id = randomUUID();
  const resource = { contentType: headers['x-upload-content-type'], ...JSON.parse(`${body}`) };
  sessions.set(id, { query, resource: { ...resource, ...encryptionIn(request) }, chunks: [] });
  return { status: 200, headers: { location: `http://${headers.host}/upload?upload_id=${id}` } };
}

function continueSession(upload: Upload, { method, headers }: IncomingMessage, body: Buffer) {
  if (upload.reply) return upload.reply;
  if (method === 'DELETE') return (upload.reply = failure(499, 'The upload is cancelled.'));
  const [, start, end, total] = /^bytes (?:(\d+)-(\S+)|\*)\/(\S+)$/.exec(
    headers['content-range']!,
  )!;
  const last = end === '*' || total !== '*';
  if (!last && body.length % 2 ** 18 !== 0) return failure(400, 'Not a multiple of 256 KiB.');
  if (start) upload.chunks.push(body.subarray(sizeOf(upload.chunks) - Number(start)));
  upload.resource.crc32c ??= /crc32c=([^,]+)/.exec(`${headers['x-goog-hash']}`)?.[1];
  if (last) return (upload.reply = finish(upload));
  const size = sizeOf(upload.chunks);
  return { status: 308, headers: size > 0 ? { range: `bytes=0-${size - 1}` } : {} };
}

function answer(request: IncomingMessage, body: Buffer): Reply {
  const { pathname, searchParams: query } = new URL(request.url!, 'http://127.0.0.1');
  if (pathname === '/sessions') {
    const open = [...sessions.values()].filter(({ reply }) => !reply);
    return json(
      200,
      open.map((upload) => upload.query.get('name')),
    );
  }
  const session = sessions.get(query.get('upload_id') ?? '');
  if (session) return continueSession(session, request, body);
  if (!pathname.includes('/b/fenced/')) return failure(404, 'The specified bucket does not exist.');
  if (query.get('uploadType') === 'multipart') return uploadWhole(query, request, body);
  if (query.get('uploadType') === 'resumable') return startSession(query, request, body);

  const name = decodeURIComponent(pathname.split('/o/')[1]!);
  const live = objects.get(name);
  if (!live) return failure(404, `No such object: fenced/${name}`);
  const refused = refusal(query, live.resource);
  if (refused) return refused;
  if (query.get('alt') === 'media') return { status: 200, body: Buffer.concat(live.chunks) };
  if (request.method === 'DELETE') objects.delete(name);
  if (request.method === 'PATCH') {
    const patch = JSON.parse(`${body}`);
    const metadata = { ...live.resource.metadata, ...patch.metadata };
    const metageneration = `${Number(live.resource.metageneration) + 1}`;
    live.resource = { ...live.resource, ...patch, metadata, metageneration };
  }
  return json(200, shown(live.resource, query, request));
}

const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
  const body = await bodyOf(request).catch(() => undefined);
  if (!body) return;
  const reply = answer(request, body);
  response.writeHead(reply.status, reply.headers).end(reply.body);
}).listen(0, '127.0.0.1', () => console.log((server.address() as AddressInfo).port));
