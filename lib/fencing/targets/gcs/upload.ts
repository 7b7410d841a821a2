import { finished } from 'node:stream/promises';
import type {
  CRC32CValidator,
  File,
  FileMetadata,
  PreconditionOptions,
} from '@google-cloud/storage';
import { untilAborted } from '../../../abort';
import { tidyingSignal } from '../../cas/objects';

/** The answer to a part of an upload that is not complete yet. */
const INCOMPLETE = 308;

/** The object that an upload makes, and the conditions that are judged at its end. */
export interface UploadTerms {
  readonly metadata: FileMetadata;
  readonly preconditionOpts: PreconditionOptions;
}

type Request = Omit<Parameters<File['request']>[0], 'uri'>;

/** An error of the SDK less its request, which holds the access token, and less any session's id. */
export class GcsError extends Error {
  override readonly name = 'GcsError';
  /** The HTTP status, where there was an answer. */
  readonly code: number | undefined;

  constructor(error: unknown) {
    const { message, code, status } = error as Record<string, unknown>;
    super(String(message).replace(/upload_id=[\w-]+/g, 'upload_id=…'));
    this.code = [status, code].find((value) => typeof value === 'number');
  }

  static readonly throw = (error: unknown): never => {
    throw new GcsError(error);
  };
}

/**
 * Sends one request, once. The service checks the content before it stores it, whereas the SDK's
 * own validation comes afterwards, and on a mismatch deletes the object, fence and all.
 */
export async function uploadWhole(
  file: File,
  bytes: Buffer,
  { metadata, preconditionOpts }: UploadTerms,
): Promise<FileMetadata | undefined> {
  const checksum = file.crc32cGenerator();
  checksum.update(bytes);
  let resource: FileMetadata | undefined;
  const stream = file
    .createWriteStream({
      metadata: { ...metadata, crc32c: checksum.toString() },
      preconditionOpts,
      resumable: false,
      validation: false,
    })
    .on('response', ({ body }: { body?: FileMetadata }) => (resource = body));
  await finished(stream.end(bytes)).catch(GcsError.throw);
  return resource;
}

/**
 * A resumable upload, of which nothing is stored before `finish`. It sends the parts itself: the
 * SDK's stream throws an uncaught error where it fails to resume, and has no checksum checked first.
 */
export class Session {
  readonly #file: File;
  readonly #url: URL;
  readonly #checksum: CRC32CValidator;
  /** The length of the parts that the service has confirmed. */
  #length = 0;

  private constructor(file: File, uri: string) {
    this.#file = file;
    this.#url = new URL(uri);
    this.#checksum = file.crc32cGenerator();
  }

  static async start(file: File, terms: UploadTerms): Promise<Session> {
    const [uri] = await file.createResumableUpload(terms).catch(GcsError.throw);
    return new Session(file, uri);
  }

  /** Sends a part that is a multiple of 256 KiB long. */
  async append(bytes: Buffer): Promise<void> {
    this.#checksum.update(bytes);
    await this.#send(bytes, '*', {});
    this.#length += bytes.length;
  }

  /** Gives the commit, which sends the `rest` of the content. It may be called again if it fails. */
  finish(rest: Buffer): () => Promise<FileMetadata | undefined> {
    this.#checksum.update(rest);
    const headers = { 'X-Goog-Hash': `crc32c=${this.#checksum.toString()}` };
    return () => this.#send(rest, this.#length + rest.length, { headers, maxRetries: 0 });
  }

  /** Asks the service to drop what it has. Never rejects. */
  async cancel(): Promise<void> {
    const answered = this.#request({ method: 'DELETE', maxRetries: 0 });
    await untilAborted(answered, tidyingSignal()).catch(() => undefined);
  }

  /** The service may keep only the start of a request, and ignores bytes that it has already. */
  async #send(bytes: Buffer, total: number | '*', request: Request) {
    const end = this.#length + bytes.length;
    for (let start = this.#length; ;) {
      const range = start === end ? '*' : `${start}-${end - 1}`;
      const { resource, kept } = await this.#request({
        ...request,
        method: 'PUT',
        headers: { ...request.headers, 'Content-Range': `bytes ${range}/${total}` },
        body: bytes.subarray(start - this.#length),
      });
      if (kept === undefined || (kept === end && total === '*')) return resource;
      if (kept <= start) throw new GcsError({ message: `The upload is stuck at byte ${kept}.` });
      start = kept;
    }
  }

  /** Resolves to the finished object, or else to how many bytes the service has kept. */
  #request(request: Request): Promise<{ resource?: FileMetadata; kept?: number }> {
    const { origin, pathname, searchParams } = this.#url;
    const address = { uri: origin + pathname, qs: Object.fromEntries(searchParams) };
    return new Promise((resolve, reject) => {
      this.#file.request({ ...request, ...address }, (error, resource, response) => {
        if (response?.statusCode === INCOMPLETE) {
          const { range } = response.headers as { range?: string };
          resolve({ kept: range ? Number(range.split('-')[1]) + 1 : 0 });
        } else if (error) reject(new GcsError(error));
        else resolve({ resource: resource as FileMetadata });
      });
    });
  }
}
