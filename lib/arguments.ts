import { quote } from './errors';

const MAX_NAME_BYTES = 1024;
const MAX_HOLDER_BYTES = 256;
/** Several names enter their queues in one transaction, which has to fit etcd's default limit. */
const MAX_NAMES = 32;
const LONE_SURROGATE = /\p{Surrogate}/u;

/** Names a value's type and never its content, which could be a secret. */
function kindOf(value: unknown): string {
  if (value === null) return 'null';
  return Array.isArray(value) ? 'an array' : typeof value;
}

/** Refuses anything but an object whose keys are all `known`. */
export function checkOptions(what: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw new TypeError(`The options of ${what} must be an object, not ${kindOf(options)}.`);
  }
  for (const key in options) {
    if (!known.includes(key)) {
      throw new TypeError(`${what} has no option ${quote(key)}. It takes ${known.join(', ')}.`);
    }
  }
}

interface Bounds {
  min: number;
  /** `Infinity` unless given, in which case `Infinity` itself passes. */
  max?: number;
  integer?: boolean;
}

export function checkNumber(what: string, value: unknown, bounds: Bounds): number {
  const { min, max = Infinity, integer = false } = bounds;
  if (typeof value !== 'number') {
    throw new TypeError(`${what} must be a number, not ${kindOf(value)}.`);
  }
  if (!(value >= min && value <= max) || (integer && !Number.isInteger(value))) {
    const range = max === Infinity ? `at least ${min}` : `from ${min} to ${max}`;
    throw new RangeError(
      `${what} must be ${integer ? 'a whole number ' : ''}${range}, not ${value}.`,
    );
  }
  return value;
}

/** Refuses anything but a non-empty string that survives UTF-8 and fits `maxBytes`. */
export function checkText(what: string, value: unknown, maxBytes = MAX_NAME_BYTES): string {
  if (typeof value !== 'string') {
    throw new TypeError(`${what} must be a string, not ${kindOf(value)}.`);
  }
  if (value === '') throw new RangeError(`${what} must not be empty.`);
  if (LONE_SURROGATE.test(value)) {
    throw new RangeError(`${what} must be well-formed Unicode, but has a lone surrogate.`);
  }
  const bytes = Buffer.byteLength(value);
  if (bytes > maxBytes) {
    throw new RangeError(`${what} must be at most ${maxBytes} bytes of UTF-8, not ${bytes}.`);
  }
  return value;
}

/** The distinct names in a lock's name, sorted. */
export function checkNames(name: unknown): readonly string[] {
  if (!Array.isArray(name)) return [checkText('name', name)];
  const names = [...new Set(Array.from(name, (each) => checkText('name', each)))].sort();
  checkNumber('The number of names', names.length, { min: 1, max: MAX_NAMES });
  return names;
}

export function checkHolder(holder: unknown): string {
  return checkText('holder', holder, MAX_HOLDER_BYTES);
}

export function checkToken(token: unknown): number {
  return checkNumber('token', token, { min: 1, max: Number.MAX_SAFE_INTEGER, integer: true });
}

export function checkSignal(signal: unknown): void {
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw new TypeError(`signal must be an AbortSignal, not ${kindOf(signal)}.`);
  }
}

export function checkType(what: string, value: unknown, type: 'function' | 'boolean'): void {
  if (typeof value !== type)
    throw new TypeError(`${what} must be a ${type}, not ${kindOf(value)}.`);
}
