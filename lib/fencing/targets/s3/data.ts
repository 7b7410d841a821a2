import { randomBytes } from 'node:crypto';
import * as sdk from '@aws-sdk/client-s3';
import { tidyingSignal } from '../../cas/objects';

const NAME = /^(\d+)-[0-9a-f]{32}$/;

/** An object, or an unfinished upload of one. */
type Listed = Pick<sdk.MultipartUpload, 'Key' | 'UploadId'>;

/** The immutable objects that hold a manifest's larger content, each named `<token>-<nonce>`. */
export class DataObjects {
  readonly #s3: sdk.S3Client;
  readonly #bucket: string;
  readonly #prefix: string;

  constructor(s3: sdk.S3Client, bucket: string, key: string) {
    this.#s3 = s3;
    this.#bucket = bucket;
    this.#prefix = `${key}.data/`;
  }

  /** Stores the content under a new name, or leaves nothing. */
  async put(
    token: number,
    content: Buffer | AsyncIterable<Buffer>,
    signal: AbortSignal,
  ): Promise<string> {
    const name = `${token}-${randomBytes(16).toString('hex')}`;
    try {
      if (Buffer.isBuffer(content)) {
        const command = new sdk.PutObjectCommand({ ...this.#at(name), Body: content });
        await this.#s3.send(command, { abortSignal: signal });
      } else {
        await this.#putInParts(name, content, signal);
      }
      return name;
    } catch (error) {
      await this.remove(name);
      throw error;
    }
  }

  get(name: string): Promise<sdk.GetObjectCommandOutput> {
    return this.#s3.send(new sdk.GetObjectCommand(this.#at(name)));
  }

  /** Never rejects: what stays behind is left to the next holder's `sweep`. */
  async remove(name: string, abortSignal = tidyingSignal()): Promise<void> {
    const command = new sdk.DeleteObjectCommand(this.#at(name));
    await this.#s3.send(command, { abortSignal }).catch(() => undefined);
  }

  /**
   * Removes what lower tokens left, given the `live` object at a moment when the fence stood at
   * `token`. From then on no other of their objects can be committed. Those of `token` itself and
   * higher ones may be about to be, and so stay. Never rejects.
   */
  async sweep(token: number, live: string | undefined): Promise<void> {
    const abortSignal = tidyingSignal();
    const sweeps = [this.#objects(abortSignal), this.#uploads(abortSignal)].map(async (listed) => {
      for await (const { Key = '', UploadId } of listed) {
        const name = Key.slice(this.#prefix.length);
        if (name === live || !(Number(NAME.exec(name)?.[1]) < token)) continue;
        await (UploadId
          ? this.#abort(name, UploadId, abortSignal)
          : this.remove(name, abortSignal));
      }
    });
    await Promise.allSettled(sweeps);
  }

  async *#objects(abortSignal: AbortSignal): AsyncGenerator<Listed> {
    const input = { Bucket: this.#bucket, Prefix: this.#prefix };
    const pages = sdk.paginateListObjectsV2({ client: this.#s3 }, input, { abortSignal });
    for await (const page of pages) yield* page.Contents ?? [];
  }

  /** The SDK has no paginator for these. */
  async *#uploads(abortSignal: AbortSignal): AsyncGenerator<Listed> {
    const input: sdk.ListMultipartUploadsRequest = { Bucket: this.#bucket, Prefix: this.#prefix };
    for (;;) {
      const page = await this.#s3.send(new sdk.ListMultipartUploadsCommand(input), { abortSignal });
      yield* page.Uploads ?? [];
      if (!page.IsTruncated) return;
      input.KeyMarker = page.NextKeyMarker;
      input.UploadIdMarker = page.NextUploadIdMarker;
    }
  }

  async #putInParts(name: string, parts: AsyncIterable<Buffer>, signal: AbortSignal) {
    const options = { abortSignal: signal };
    const create = new sdk.CreateMultipartUploadCommand(this.#at(name));
    const { UploadId } = await this.#s3.send(create, options);
    const upload = { ...this.#at(name), UploadId };
    const Parts: sdk.CompletedPart[] = [];
    try {
      for await (const Body of parts) {
        const PartNumber = Parts.length + 1;
        const part = new sdk.UploadPartCommand({ ...upload, PartNumber, Body });
        Parts.push({ PartNumber, ETag: (await this.#s3.send(part, options)).ETag });
      }
      const command = new sdk.CompleteMultipartUploadCommand({
        ...upload,
        MultipartUpload: { Parts },
      });
      await this.#s3.send(command, options);
    } catch (error) {
      await this.#abort(name, UploadId, tidyingSignal());
      throw error;
    }
  }

  async #abort(name: string, UploadId: string | undefined, abortSignal: AbortSignal) {
    const command = new sdk.AbortMultipartUploadCommand({ ...this.#at(name), UploadId });
    await this.#s3.send(command, { abortSignal }).catch(() => undefined);
  }

  #at(name: string) {
    return { Bucket: this.#bucket, Key: this.#prefix + name };
  }
}
