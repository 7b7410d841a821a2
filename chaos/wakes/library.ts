import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import type * as Main from 'etcd-fenced-lock';
import type * as Http from 'etcd-fenced-lock/http';

export type Library = typeof Main & typeof Http;

/** Loads the build in the folder of a package, which may be another release than this one. */
export function loadLibrary(folder: string): Library {
  const load = createRequire(resolve(folder, 'package.json'));
  try {
    return { ...load('./dist/index.js'), ...load('./dist/http/index.js') };
  } catch (cause) {
    const [problem] = (cause as Error).message.split('\n');
    throw new Error(`--library needs the folder of a built package. ${problem}`, { cause });
  }
}
