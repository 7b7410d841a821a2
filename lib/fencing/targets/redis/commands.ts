import { isUint8Array } from 'node:util/types';
import { checkNumber } from '../../../arguments';
import type { Word } from './driver';

/** A command's name and its arguments, such as `['SET', 'key', 'value']`. */
export type RedisCommand = readonly (string | number | bigint | Uint8Array)[];

/** Lua's stack takes under 8,000 values. */
const MAX_WORDS = 7000;
/** Both drivers spread their arguments onto the JavaScript stack. */
const MAX_TOTAL_WORDS = 20_000;

const FORBIDDEN = /^(multi|exec|watch|select|swapdb|flushdb|flushall)$/i;

function wordOf(word: unknown): Word {
  if (isUint8Array(word)) return Buffer.from(word.buffer, word.byteOffset, word.length);
  if (typeof word === 'string') return word;
  if (typeof word === 'bigint' || (typeof word === 'number' && !Number.isNaN(word)))
    return `${word}`;
  throw new TypeError('A Redis command holds only strings, numbers, bigints and bytes.');
}

/** The commands as the script takes them: each a count of words, and then the words. */
export function wordsOf(commands: unknown): Word[] {
  if (!Array.isArray(commands) || !Array.from(commands).every((each) => Array.isArray(each))) {
    throw new TypeError("A Redis write is a list of commands, such as [['SET', 'key', 'value']].");
  }
  const words = (commands as unknown[][]).flatMap((command) => {
    const name = String(command[0]);
    if (FORBIDDEN.test(name)) {
      throw new RangeError(
        `${name.toUpperCase()} is not allowed in a fenced write, which is one atomic step in the ` +
          'database that has its fence.',
      );
    }
    checkNumber('The number of words in a command', command.length, { min: 2, max: MAX_WORDS });
    return [`${command.length}`, ...Array.from(command, wordOf)];
  });
  const total = words.length - commands.length;
  checkNumber('The number of words in a write', total, { min: 0, max: MAX_TOTAL_WORDS });
  return words;
}
