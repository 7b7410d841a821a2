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
  type ObjectTarget,
} from '../../cas/objects';
import { PART_BYTES } from '../../cas/parts';
import { parseFenceRecord, type FenceRecord } from '../../cas/fence-record';
import { GcsError, Session, uploadWhole, type UploadTerms } from './upload';

export type { ObjectTarget };

interface State extends RegisterState {
  /** Absent where the object is. */
  readonly resource?: FileMetadata;
}

class StaleUploadError extends Error {}

function unlessMissing(caught: unknown): undefined {
  const error = new GcsError(caught);
  if (error.code !== 404 || error.message.includes('bucket does not exist')) throw error;
}

/** A raise changes only the metageneration, and each new generation starts that again from 1. */
function conditionsOn({ resource }: State) {
  if (!resource) return { ifGenerationMatch: 0 };
  return { ifGenerationMatch: resource.generation, ifMetagenerationMatch: resource.metageneration };
}

/** A new generation inherits nothing, so an upload carries the object's own metadata along. */
function termsOf(seen: State, fence: FenceRecord): UploadTerms {
  const { contentType, contentLanguage, contentDisposition, cacheControl } = seen.resource ?? {};
  const metadata = { ...seen.resource?.metadata, [FENCE_KEY]: JSON.stringify(fence) };
  return {
    metadata: { contentType, contentLanguage, contentDisposition, cacheControl, metadata },
    preconditionOpts: conditionsOn(seen),
  };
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
    return this.#stateOf((await this.#file.getMetadata().catch(unlessMissing))?.[0]);
  }

  async raise(seen: State, fence: FenceRecord): Promise<State> {
    if (!seen.resource) {
      return this.#upload(Buffer.alloc(0), seen, { ...fence, vacant: true });
    }
    const patch = { metadata: { [FENCE_KEY]: JSON.stringify(fence) } };
    const [resource] = await this.#file
      .setMetadata(patch, conditionsOn(seen))
      .catch(GcsError.throw);
    return this.#stateOf(resource);
  }

  protected draftWhole(bytes: Buffer): Draft<State> {
    return { commit: (seen, fence) => this.#upload(bytes, seen, fence) };
  }

  /** A resumable upload fixes its conditions when it starts, so it can replace only that state. */
  protected async draftParts(
    parts: AsyncIterable<Buffer>,
    signal: AbortSignal,
    { seen, fence }: NextCommit<State>,
  ): Promise<Draft<State>> {
    const session = await untilAborted(Session.start(this.#file, termsOf(seen, fence)), signal);
    let rest: Buffer = Buffer.alloc(0);
    try {
      for await (const bytes of parts) {
        if (bytes.length < PART_BYTES) rest = bytes;
        else await untilAborted(session.append(bytes), signal);
      }
    } catch (error) {
      await session.cancel();
      throw error;
    }
    const commit = session.finish(rest);
    return {
      commit: async (now) => {
        if (isDeepStrictEqual(conditionsOn(now), conditionsOn(seen))) {
          return this.#stateOf(await commit());
        }
        throw new StaleUploadError(`${this.where} was changed during the upload. Write again.`);
      },
      discard: () => session.cancel(),
    };
  }

  explain(error: unknown): RequestFailure {
    if (error instanceof StaleUploadError) return { indeterminate: false, transient: false };
    const { code } = error as GcsError;
    // Commits are sent without the SDK's retries.
    return explainStatus(code, { conflict: code === 412 || code === 409, resent: false });
  }

  protected async read(): Promise<Buffer | undefined> {
    const download = async () => (await this.#file.download().catch(unlessMissing))?.[0];
    const bytes = await download();
    if (bytes?.length !== 0) return bytes;
    // Those bytes may be from before the first write, even where it has landed since.
    return (await this.load()).fence?.vacant ? undefined : download();
  }

  async #upload(bytes: Buffer, seen: State, fence: FenceRecord): Promise<State> {
    return this.#stateOf(await uploadWhole(this.#file, bytes, termsOf(seen, fence)));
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
