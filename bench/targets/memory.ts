// Streams 1 GiB to one target, and fails unless this whole process stays under 200 MB.
import { FencedWriter } from '../../lib';
import { loadCases } from './case';

const CHUNK_BYTES = 64 * 1024;
const STREAM_BYTES = 2 ** 30;
const LIMIT_MB = 200;

/** Each chunk is a new buffer, as from a file or a socket. */
async function* stream(): AsyncGenerator<Uint8Array> {
  for (let sent = 0; sent < STREAM_BYTES; sent += CHUNK_BYTES) yield Buffer.alloc(CHUNK_BYTES, 'x');
}

const peakMb = () => Math.round((process.resourceUsage().maxRSS * 1024) / 1e6);

async function main(name: string): Promise<void> {
  await loadCases(name).withStreamTarget!(async (target) => {
    const writer = await FencedWriter.open({ name: 'bench', token: 1 }, target);
    const [beforeMb, start] = [peakMb(), performance.now()];
    await writer.write(stream());
    const seconds = ((performance.now() - start) / 1000).toFixed(1);
    console.log(`${name}: 1 GiB in ${seconds} s. Peak RSS ${peakMb()} MB, ${beforeMb} MB before.`);
    if (peakMb() >= LIMIT_MB) process.exitCode = 1;
  });
}

void main(process.argv[2]!);
