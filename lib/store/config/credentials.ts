import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { createSecureContext, type SecureContext } from 'node:tls';
import { checkOptions, checkText } from '../../arguments';

/** What TLS needs. Each part is given as PEM, or as the path of a PEM file. */
export interface Credentials {
  /** The certificate authorities to trust. Defaults to those that Node.js trusts. */
  rootCertificate?: string | Uint8Array | undefined;
  /** The client's certificate. */
  certChain?: string | Uint8Array | undefined;
  /** The unencrypted key of the client's certificate. */
  privateKey?: string | Uint8Array | undefined;
  /** In place of `rootCertificate`. It is read again for each new connection. */
  caFile?: string | undefined;
  /** In place of `certChain`. It is read again for each new connection. */
  certFile?: string | undefined;
  /** In place of `privateKey`. It is read again for each new connection. */
  keyFile?: string | undefined;
}

/** The two fields that can give each part. */
const PARTS = {
  ca: ['rootCertificate', 'caFile'],
  cert: ['certChain', 'certFile'],
  key: ['privateKey', 'keyFile'],
} as const;
type Part = keyof typeof PARTS;

const BEGIN = '-----BEGIN ';
/** Long enough for a PEM that was given as a path, so that it gets its own error. */
const MAX_PATH_BYTES = 2 ** 20;

/** What is wrong with a PEM, in words that repeat none of it. */
function faultOf(pem: string, part: Part): string | undefined {
  if (!pem.includes(BEGIN)) {
    const encoded = Buffer.from(pem, 'base64').includes(BEGIN);
    return encoded ? 'it is encoded in base64 once more' : 'it has no BEGIN line';
  }
  if (/-----(\\r)?\\n/.test(pem)) return 'its line breaks are written as \\n';
  if (/["']-----BEGIN /.test(pem)) return 'it is wrapped in quotes';
  if (!pem.includes('-----END ')) return 'it is cut off before its END line';
  if (!/^\uFEFF?-----BEGIN .*-----\s*\n[^]*\n-----END /m.test(pem)) {
    return 'its line breaks were lost, or its lines are indented';
  }
  if (part === 'key') return undefined;
  try {
    new X509Certificate(pem);
    return undefined;
  } catch {
    return 'it holds no certificate that can be read';
  }
}

/** The errors leave out the path, which may be a key that was put in the wrong field. */
function readFile(field: string, path: string): string {
  if (path.includes(BEGIN)) throw new TypeError(`${field} must name a file, but holds PEM text.`);
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    // eslint-disable-next-line preserve-caught-error -- its message has the path
    throw new TypeError(`${field} names a file that cannot be read (${String(code)}).`);
  }
}

/** The name of the field that gives a part. */
function fieldOf(credentials: Credentials, part: Part): string {
  const [inline, file] = PARTS[part];
  return `credentials.${credentials[file] === undefined ? inline : file}`;
}

function readPart(credentials: Credentials, part: Part): string | undefined {
  const [inline, file] = PARTS[part];
  const [field, path, given] = [fieldOf(credentials, part), credentials[file], credentials[inline]];
  const pem = path === undefined ? given && Buffer.from(given).toString() : readFile(field, path);
  const fault = pem === undefined ? undefined : faultOf(pem, part);
  if (fault === undefined) return pem;
  const wanted = path === undefined ? 'be the content of' : 'name';
  throw new TypeError(`${field} must ${wanted} a PEM file, but ${fault}.`);
}

function load(credentials: Credentials): { context: SecureContext; cert: string | undefined } {
  const [ca, cert, key] = (['ca', 'cert', 'key'] as const).map((p) => readPart(credentials, p));
  try {
    return { context: createSecureContext({ ca, cert, key }), cert };
  } catch (cause) {
    const [keyField, certField] = [fieldOf(credentials, 'key'), fieldOf(credentials, 'cert')];
    const problem = `${keyField} must be the unencrypted key of ${certField}`;
    throw new TypeError(`${problem} (${(cause as Error).message}).`, { cause });
  }
}

/** Checks the fields, and returns a copy whose paths do not depend on the working directory. */
export function checkCredentials(given: Credentials): Credentials {
  checkOptions('credentials', given, Object.values(PARTS).flat());
  const credentials: Credentials = {};
  for (const [inline, file] of Object.values(PARTS)) {
    const pem: unknown = given[inline];
    if (given[file] !== undefined) {
      if (pem !== undefined) {
        throw new TypeError(`credentials takes ${inline} or ${file}, not both.`);
      }
      credentials[file] = resolve(checkText(`credentials.${file}`, given[file], MAX_PATH_BYTES));
    } else if (typeof pem === 'string' || pem instanceof Uint8Array) {
      credentials[inline] = Buffer.from(pem).toString();
    } else if (pem !== undefined) {
      throw new TypeError(`credentials.${inline} must be a string or a Buffer.`);
    }
  }
  const has = (part: Part) => PARTS[part].some((field) => field in credentials);
  if (has('cert') !== has('key')) {
    const form = 'certFile' in credentials || 'keyFile' in credentials ? 1 : 0;
    const [key, cert] = [PARTS.key[form], PARTS.cert[form]];
    throw new TypeError(`credentials.${key} and credentials.${cert} must be given together.`);
  }
  return credentials;
}

/** The TLS context for each new connection. */
export class TlsContexts {
  /** The common name in the client's certificate, which etcd takes for the name of a user. */
  readonly commonName: string | undefined;
  readonly #credentials: Credentials;
  #latest: SecureContext;

  /** Throws a `TypeError` where the credentials cannot be used as they are now. */
  constructor(credentials: Credentials) {
    const { context, cert } = load(credentials);
    this.#credentials = credentials;
    this.#latest = context;
    this.commonName = cert && /^CN=(.*)$/m.exec(new X509Certificate(cert).subject)?.[1];
  }

  next(): SecureContext {
    if (Object.values(PARTS).every(([, file]) => !this.#credentials[file])) return this.#latest;
    try {
      this.#latest = load(this.#credentials).context;
    } catch {
      // A renewal writes one file after the other. The last pair that matched serves meanwhile.
    }
    return this.#latest;
  }
}
