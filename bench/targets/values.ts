import { randomBytes } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { type Content, FencedWriter, type Target } from '../../lib';
import { CACHE } from '../../spec/support/servers/programs';
import type { Cases, WithStreamTarget } from './case';

/** A store of whole values, while it runs. */
interface ValueStore {
  target(key: string): Target<Content>;
  /** The store's usual write, with no fence. */
  put(key: string, content: Buffer): Promise<unknown>;
  stop(): unknown;
}

const SIZES = { '100 B': 100, '1 MiB': 2 ** 20, '16 MiB': 2 ** 24 };

/** The exports of a case file. `start` is given a directory on a disk, which /tmp may not be. */
export function valueCases(start: (parent: string) => Promise<ValueStore>) {
  function startOnDisk() {
    mkdirSync(CACHE, { recursive: true });
    return start(CACHE);
  }

  const cases: Cases = async function* () {
    const { target, put, stop } = await startOnDisk();
    try {
      let token = 0;
      const takeOver = () => FencedWriter.open({ name: 'bench', token: ++token }, target('fenced'));
      const writer = await takeOver();
      for (const [title, bytes] of Object.entries(SIZES)) {
        const content = randomBytes(bytes);
        yield { title, unfenced: () => put('plain', content), fenced: () => writer.write(content) };
      }
      const unfenced = () => put('plain', Buffer.from('x'));
      yield { title: 'a takeover, beside one write', unfenced, fenced: takeOver };
    } finally {
      await stop();
    }
  };

  const withStreamTarget: WithStreamTarget = async (use) => {
    const { target, stop } = await startOnDisk();
    await use(target('stream')).finally(stop);
  };

  return { cases, withStreamTarget };
}
