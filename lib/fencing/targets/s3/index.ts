import { GetObjectCommand, PutObjectCommand } from '@aws-sdk/client-s3';
import type { GetObjectCommandOutput, S3Client, S3ServiceException } from '@aws-sdk/client-s3';
import { checkOptions, checkText } from '../../../arguments';
import { quote } from '../../../errors';
import type {
  Draft,
  RequestFailure,
  NextCommit,
  RegisterState,
  WriteContext,
} from '../../cas/register';
import {
  checkClient,
  explainStatus,
  ObjectRegister,
  FENCE_KEY,
  type ObjectTarget,
} from '../../cas/objects';
import { parseFenceRecord, type FenceRecord } from '../../cas/fence-record';
import { FenceDamagedError, TargetUnsupportedError } from '../../errors';
import { DataObjects } from './data';

export type { ObjectTarget };

/** Where an {@link s3Target} keeps its manifest. */
export interface S3Location {
  bucket: string;
  /** At most 960 bytes, which leaves room for the names of the data objects beside it. */
  key: string;
}

/** Content up to this size goes into the manifest, so that writing it is one request. */
const INLINE_BYTES = 64 * 1024;
const MANIFEST_START = `{"${FENCE_KEY}":`;
/** Long enough for any manifest. It avoids downloading a large object that is not one. */
const MANIFEST_RANGE = `bytes=0-${2 * INLINE_BYTES}`;

/** The content in base64, or the name of its data object, or neither before the first write. */
interface ManifestContent {
  readonly inline?: string;
  readonly data?: string;
}

interface State extends RegisterState, ManifestContent {
  /** Absent where the manifest is. */
  readonly etag?: string;
}

/** The buckets that each client has seen refuse wrong conditions. */
const provenBuckets = new WeakMap<S3Client, Set<string>>();

const nameOf = (error: unknown) => (error as Error).name;
const metadataOf = (error: unknown) => (error as Partial<S3ServiceException>).$metadata ?? {};

async function bytesOf({ Body }: GetObjectCommandOutput): Promise<Buffer> {
  const bytes = (await Body?.transformToByteArray()) ?? new Uint8Array();
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** An ETag is a hash of the body alone, so the fence has to be in the body of what is compared. */
class S3Register extends ObjectRegister<State> {
  readonly where: string;
  protected readonly maxParts = 10_000;
  readonly #s3: S3Client;
  readonly #at: { Bucket: string; Key: string };
  readonly #data: DataObjects;
  /** Runs beside the first write, which waits for it so that a short job cannot cut it off. */
  #sweeping: Promise<void> | undefined;

  constructor(s3: S3Client, bucket: string, key: string) {
    super();
    this.where = quote(`s3://${bucket}/${key}`);
    this.#s3 = s3;
    this.#at = { Bucket: bucket, Key: key };
    this.#data = new DataObjects(s3, bucket, key);
  }

  async load(abortSignal?: AbortSignal): Promise<State> {
    const command = new GetObjectCommand({ ...this.#at, Range: MANIFEST_RANGE });
    try {
      const found = await this.#s3.send(command, { abortSignal });
      const text = (await bytesOf(found)).toString();
      if (text.startsWith(MANIFEST_START)) {
        const { [FENCE_KEY]: fence, inline, data } = JSON.parse(text) as Record<string, string>;
        return {
          fence: parseFenceRecord(JSON.stringify(fence), this.where),
          etag: found.ETag,
          inline,
          data,
        };
      }
    } catch (error) {
      if (nameOf(error) === 'NoSuchKey') return { fence: undefined };
      // An empty object has no range.
      if (nameOf(error) !== 'InvalidRange' && !(error instanceof SyntaxError)) throw error;
    }
    throw new TargetUnsupportedError(
      `${this.where} holds an object that s3Target did not write, and is left as it is. The ` +
        'target keeps a manifest at its key: give it a new key, and write the old content there.',
    );
  }

  raise(seen: State, fence: FenceRecord, signal: AbortSignal): Promise<State> {
    return this.#put(seen, seen, fence, signal);
  }

  async opened(seen: State, fence: FenceRecord, signal: AbortSignal): Promise<void> {
    await this.#proveConditions(seen, fence, signal);
    this.#sweeping = this.#data.sweep(fence.token, seen.data);
  }

  protected async draftWhole(
    bytes: Buffer,
    { token, signal }: WriteContext<State>,
  ): Promise<Draft<State>> {
    if (bytes.length > INLINE_BYTES) {
      return this.#draftOf(await this.#data.put(token, bytes, signal));
    }
    return { commit: (...args) => this.#put({ inline: bytes.toString('base64') }, ...args) };
  }

  protected async draftParts(
    parts: AsyncIterable<Buffer>,
    signal: AbortSignal,
    { fence }: NextCommit<State>,
  ): Promise<Draft<State>> {
    return this.#draftOf(await this.#data.put(fence.token, parts, signal));
  }

  async replaced({ data }: State): Promise<void> {
    if (data !== undefined) await this.#data.remove(data);
    await this.#sweeping;
  }

  explain(error: unknown): RequestFailure {
    const { httpStatusCode: status, attempts = 1 } = metadataOf(error);
    const conflict = status === 412 || status === 409 || nameOf(error) === 'NoSuchKey';
    return explainStatus(status, { conflict, resent: attempts > 1 });
  }

  protected async read(): Promise<Buffer | undefined> {
    let missed: string | undefined;
    for (;;) {
      const { inline, data } = await this.load();
      if (data === undefined) return inline === undefined ? inline : Buffer.from(inline, 'base64');
      if (data === missed)
        throw new FenceDamagedError(`The data object of ${this.where} has been deleted.`);
      try {
        return await bytesOf(await this.#data.get(data));
      } catch (error) {
        // A write has superseded it since the manifest was read.
        if (nameOf(error) !== 'NoSuchKey') throw error;
        missed = data;
      }
    }
  }

  #draftOf(data: string): Draft<State> {
    return {
      commit: (...args) => this.#put({ data }, ...args),
      discard: () => this.#data.remove(data),
    };
  }

  async #put(
    content: ManifestContent,
    seen: State,
    fence: FenceRecord,
    signal: AbortSignal,
  ): Promise<State> {
    const { inline, data } = content;
    const command = new PutObjectCommand({
      ...this.#at,
      ...(seen.etag === undefined ? { IfNoneMatch: '*' } : { IfMatch: seen.etag }),
      ContentType: 'application/json',
      Body: JSON.stringify({ [FENCE_KEY]: fence, inline, data }),
    });
    const { ETag } = await this.#s3.send(command, { abortSignal: signal });
    return { fence, etag: ETag, inline, data };
  }

  /**
   * Refuses a store that ignores conditions, by sending two wrong ones. Such a store applies them,
   * so they carry the manifest as it is.
   */
  async #proveConditions(seen: State, fence: FenceRecord, signal: AbortSignal): Promise<void> {
    const proven = provenBuckets.get(this.#s3) ?? new Set();
    provenBuckets.set(this.#s3, proven);
    if (proven.has(this.#at.Bucket)) return;
    const probes = [undefined, `"${'0'.repeat(32)}"`].map(async (etag) => {
      try {
        await this.#put(seen, { fence, etag }, fence, signal);
      } catch (error) {
        if ([409, 412].includes(metadataOf(error).httpStatusCode ?? 0)) return;
        throw error;
      }
      throw new TargetUnsupportedError(
        `${this.where} cannot be fenced: a write with a wrong ${etag ? 'If-Match' : 'If-None-Match'} ` +
          'was accepted. Use a store with conditional writes, and @aws-sdk/client-s3 3.700 or later.',
      );
    });
    await Promise.all(probes);
    proven.add(this.#at.Bucket);
  }
}

/**
 * Fences one value in S3, or in a store that has S3's conditional writes. The object at `key` is a
 * manifest, so read the value with `target.read()`.
 */
export function s3Target(s3: S3Client, location: S3Location): ObjectTarget {
  checkClient<S3Client>(s3, 'send', 's3Target takes an S3Client of @aws-sdk/client-s3.');
  checkOptions('s3Target', location, ['bucket', 'key']);
  const bucket = checkText('bucket', location.bucket, 2048);
  return new S3Register(s3, bucket, checkText('key', location.key, 960)).toTarget();
}
