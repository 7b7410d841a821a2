import type { FileMetadata } from '@google-cloud/storage';
import { encodingFor } from '../../cas/objects';

/** The properties of an object that an upload can set, and that do not depend on the content. */
const KEPT = [
  'cacheControl',
  'contentDisposition',
  'contentLanguage',
  'contentType',
  'contexts',
  'customTime',
  'metadata',
  'storageClass',
] as const;

/**
 * A new generation of an object inherits nothing, so an upload has to repeat its properties.
 *
 * @param isGzip - Whether the new content is in that format.
 */
export function propertiesToKeep(resource: FileMetadata, isGzip: boolean): FileMetadata {
  return {
    ...Object.fromEntries(KEPT.map((name) => [name, resource[name]])),
    contentEncoding: encodingFor(resource.contentEncoding, isGzip),
    // Absent under uniform bucket-level access, and where the caller may not read it.
    acl: resource.acl?.map(({ entity, role }) => ({ entity, role })),
    // An object names the version of its key, and an upload only the key.
    kmsKeyName: resource.kmsKeyName?.replace(/\/cryptoKeyVersions\/[^/]+$/, ''),
  };
}

/** Whether the object has a customer-supplied key that the request for `resource` did not give. */
export function lacksKey(resource: FileMetadata): boolean {
  return resource.customerEncryption !== undefined && resource.crc32c === undefined;
}
