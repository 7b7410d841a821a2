import { isDeepStrictEqual } from 'node:util';
import type { File, FileMetadata } from '@google-cloud/storage';
import { untilAborted } from '../../../abort';
import { quote } from '../../../errors';
import type { Draft, RequestFailure, NextCommit, RegisterState } from '../../cas/register';
import {
  checkClient,
  explainStatus,
  ObjectRegister,
  FENCE_KEY,
  startsAsGzip,
  type ObjectTarget,
} from '../../cas/objects';
import { PART_BYTES } from '../../cas/parts';
import { parseFenceRecord, type FenceRecord } from '../../cas/fence-record';
import { TargetRefusedError, TargetUnsupportedError } from '../../errors';
import { GcsError } from './errors';
import { lacksKey, propertiesToKeep } from './properties';
import { ResumableUpload, uploadWhole, type UploadOptions } from './upload';

export type { ObjectTarget };

interface State extends RegisterState {
  /** Absent where the object is. */
  readonly resource?: FileMetadata;
}

function unlessMissing(caught: unknown): undefined {
  const error = new GcsError(caught);
  if (error.status !== 404 || error.message.includes('bucket does not exist')) throw error;
}

/** A raise changes only the metageneration, and each new generation starts that again from 1. */
function conditionsOn({ resource }: State) {
  if (!resource) return { ifGenerationMatch: 0 };
  return { ifGenerationMatch: resource.generation, ifMetagenerationMatch: resource.metageneration };
}

function uploadOptions(seen: State, fence: FenceRecord, isGzip: boolean): UploadOptions {
  const kept = propertiesToKeep(seen.resource ?? {}, isGzip);
  const metadata = { ...kept.metadata, [FENCE_KEY]: JSON.stringify(fence) };
  return { metadata: { ...kept, metadata }, preconditionOpts: conditionsOn(seen) };
}

class GcsRegister extends ObjectRegister<State> {
  readonly where: string;
  /** 5 TiB, the largest object. */
  protected readonly maxParts = 655_360;
  readonly #file: File;

  constructor(file: File) {
    super();
    this.where = quote(`gs://${file.bucket.name}/${file.name}`);
    this.#file = file;
  }

  async load(): Promise<State> {
    const found = await this.#file.getMetadata({ projection: 'full' }).catch(unlessMissing);
    if (found && lacksKey(found[0])) {
      throw new TargetUnsupportedError(
        `${this.where} is encrypted with a customer-supplied key, which a write would drop. Give ` +
          'the File its key, as in bucket.file(name, { encryptionKey }).',
      );
    }
    return this.#stateOf(found?.[0]);
  }

  async raise(seen: State, fence: FenceRecord): Promise<State | undefined> {
    if (!seen.resource) return this.#upload(Buffer.alloc(0), seen, { ...fence, vacant: true });
    const patch = { metadata: { [FENCE_KEY]: JSON.stringify(fence) } };
    const [resource] = await this.#file
      .setMetadata(patch, conditionsOn(seen))
      .catch(GcsError.throw);
    return this.#stateAfter(seen, resource);
  }

  protected draftWhole(bytes: Buffer): Draft<State> {
    return { commit: (seen, fence) => this.#upload(bytes, seen, fence) };
  }

  /** A resumable upload fixes its conditions when it starts, so it can replace only that state. */
  protected async draftParts(
    parts: AsyncIterable<Buffer>,
    signal: AbortSignal,
    { seen, fence }: NextCommit<State>,
    isGzip: boolean,
  ): Promise<Draft<State>> {
    const options = uploadOptions(seen, fence, isGzip);
    const upload = await untilAborted(ResumableUpload.start(this.#file, options), signal);
    let rest: Buffer = Buffer.alloc(0);
    try {
      for await (const bytes of parts) {
        if (bytes.length < PART_BYTES) rest = bytes;
        else await upload.append(bytes, signal);
      }
    } catch (error) {
      await upload.cancel();
      throw error;
    }
    const commit = upload.finish(rest);
    return {
      commit: async (now, _fence, stop) => {
        if (isDeepStrictEqual(conditionsOn(now), conditionsOn(seen))) {
          return this.#stateAfter(seen, await commit(stop));
        }
        throw new TargetRefusedError(`${this.where} was changed during the upload. Write again.`);
      },
      discard: () => upload.cancel(),
    };
  }

  explain(error: unknown): RequestFailure {
    if (error instanceof TargetRefusedError) return { indeterminate: false, transient: false };
    const { status, resent } = error as GcsError;
    return explainStatus(status, { conflict: status === 412 || status === 409, resent });
  }

  protected async read(): Promise<Buffer | undefined> {
    const download = async () => (await this.#file.download().catch(unlessMissing))?.[0];
    const bytes = await download();
    if (bytes?.length !== 0) return bytes;
    // Those bytes may be from before the first write, even where it has landed since.
    return (await this.load()).fence?.vacant ? undefined : download();
  }

  async #upload(bytes: Buffer, seen: State, fence: FenceRecord): Promise<State | undefined> {
    await uploadWhole(this.#file, bytes, uploadOptions(seen, fence, startsAsGzip(bytes)));
    // The SDK leaves the answer on the File, where another call may have replaced it since.
    const resource = this.#file.metadata as FileMetadata | undefined;
    const isOurs = resource?.metadata?.[FENCE_KEY] === JSON.stringify(fence);
    return isOurs ? this.#stateAfter(seen, resource) : undefined;
  }

  /** The answer to a change may leave out the access control list, which the change has kept. */
  #stateAfter(seen: State, resource: FileMetadata | undefined): State {
    return this.#stateOf(resource && { acl: seen.resource?.acl, ...resource });
  }

  #stateOf(resource: FileMetadata | undefined): State {
    return {
      fence: parseFenceRecord(resource?.metadata?.[FENCE_KEY]?.toString(), this.where),
      resource,
    };
  }
}

/**
 * A `File`, known by its shape: the SDK's CommonJS and ES module builds declare classes that
 * TypeScript tells apart.
 */
export interface GcsFile {
  createResumableUpload(): unknown;
}

/** Fences one Cloud Storage object. The fence is kept in the object's metadata. */
export function gcsTarget(file: GcsFile): ObjectTarget {
  const live = checkClient<File>(
    file,
    'createResumableUpload',
    'gcsTarget takes a File, as bucket.file(name) gives.',
  );
  if (live.generation !== undefined) {
    throw new TypeError('gcsTarget takes the live object, not a File with a generation.');
  }
  return new GcsRegister(live).toTarget();
}
