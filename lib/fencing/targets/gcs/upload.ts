import { finished } from 'node:stream/promises';
import type {
  CRC32CValidator,
  File,
  FileMetadata,
  PreconditionOptions,
} from '@google-cloud/storage';
import { Backoff } from '../../cas/backoff';
import { explainStatus, tidyingSignal } from '../../cas/objects';
import { GcsError } from './errors';

/** The answer to a part of an upload that is not complete yet. */
const INCOMPLETE = 308;

/** The object that an upload makes, and the conditions that are judged at its end. */
export interface UploadOptions {
  readonly metadata: FileMetadata;
  readonly preconditionOpts: PreconditionOptions;
}

/**
 * Uploads in one request. The service checks the content before it stores it, whereas the SDK's
 * own validation comes afterwards, and on a mismatch deletes the object, fence and all.
 */
export async function uploadWhole(
  file: File,
  bytes: Buffer,
  { metadata, preconditionOpts }: UploadOptions,
): Promise<void> {
  const checksum = file.crc32cGenerator();
  checksum.update(bytes);
  const stream = file.createWriteStream({
    metadata: { ...metadata, crc32c: checksum.toString() },
    preconditionOpts,
    resumable: false,
    validation: false,
  });
  await finished(stream.end(bytes)).catch(GcsError.throw);
}

/**
 * A resumable upload, of which nothing is stored before `finish`. The SDK starts it, and gives an
 * address that needs no credentials. The parts go there by `fetch`: the SDK's stream throws an
 * uncaught error where it fails to resume, and does not have the service check a checksum first.
 */
export class ResumableUpload {
  readonly #url: string;
  readonly #checksum: CRC32CValidator;
  /** The length of the parts that the service has confirmed. */
  #length = 0;

  private constructor(url: string, checksum: CRC32CValidator) {
    this.#url = url;
    this.#checksum = checksum;
  }

  static async start(file: File, options: UploadOptions): Promise<ResumableUpload> {
    const [url] = await file.createResumableUpload(options).catch(GcsError.throw);
    return new ResumableUpload(url, file.crc32cGenerator());
  }

  /** Sends a part that is a multiple of 256 KiB long, and repeats it after a passing failure. */
  async append(bytes: Buffer, signal: AbortSignal): Promise<void> {
    this.#checksum.update(bytes);
    for (const backoff = new Backoff(); ; await backoff.pause(signal)) {
      try {
        await this.#send(bytes, '*', {}, signal);
        this.#length += bytes.length;
        return;
      } catch (error) {
        const { status } = error as GcsError;
        const failure = explainStatus(status, { conflict: false, resent: false });
        if (status === INCOMPLETE || !backoff.allow(failure, false)) throw error;
      }
    }
  }

  /** Gives the commit, which sends the `rest` of the content. It may be called again if it fails. */
  finish(rest: Buffer): (signal: AbortSignal) => Promise<FileMetadata | undefined> {
    this.#checksum.update(rest);
    const headers = { 'X-Goog-Hash': `crc32c=${this.#checksum.toString()}` };
    return (signal) => this.#send(rest, this.#length + rest.length, headers, signal);
  }

  /** Asks the service to drop what it has. Never rejects. */
  async cancel(): Promise<void> {
    await this.#request({ method: 'DELETE', signal: tidyingSignal() }).catch(() => undefined);
  }

  /** The service may keep only the start of a request, and ignores bytes that it has already. */
  async #send(bytes: Buffer, total: number | '*', headers: object, signal: AbortSignal) {
    const end = this.#length + bytes.length;
    for (let start = this.#length; ;) {
      const range = start === end ? '*' : `${start}-${end - 1}`;
      const { resource, kept } = await this.#request({
        method: 'PUT',
        headers: { ...headers, 'Content-Range': `bytes ${range}/${total}` },
        body: bytes.subarray(start - this.#length),
        signal,
      });
      if (kept === undefined || (kept === end && total === '*')) return resource;
      if (kept <= start) {
        throw new GcsError({ message: `The upload is stuck at byte ${kept}.`, status: INCOMPLETE });
      }
      start = kept;
    }
  }

  /** Resolves to the finished object, or else to how many bytes the service has kept. */
  async #request(init: RequestInit): Promise<{ resource?: FileMetadata; kept?: number }> {
    try {
      const response = await fetch(this.#url, { ...init, redirect: 'manual' });
      const { status, ok, headers } = response;
      const body = await response.text();
      if (ok) return { resource: JSON.parse(body) as FileMetadata };
      if (status !== INCOMPLETE) {
        throw new GcsError({ message: `Cloud Storage answered ${status}: ${body}`, status });
      }
      const range = headers.get('range');
      return { kept: range ? Number(range.split('-')[1]) + 1 : 0 };
    } catch (error) {
      init.signal?.throwIfAborted();
      // The error of fetch says only "fetch failed". Its cause says why.
      throw new GcsError((error as Error).cause ?? error);
    }
  }
}
