import { randomBytes, randomInt } from 'node:crypto';
import { once } from 'node:events';
import { etcdTarget, FencedError, FencedWriter, fileTarget, Lock } from 'etcd-fenced-lock';
import { type Hold, LockError, type NamedToken, WriteUnknownError } from 'etcd-fenced-lock';
import { Etcd3 } from 'etcd3';
import { noPolicy } from '../../spec/support/servers/etcd-member';
import type { Answer } from '../history';
import { type Counter, COUNTERS } from '../plan';
import { type Plain, plainStore } from '../stores';
import { client, cue, cues, dwell, job, LEASE, patience, record, witness } from './context';

type Send = (id: string) => Promise<Answer>;

/** It never retries, or the unfenced arm would lose updates that no lock is to blame for. */
export const plainEtcd = new Etcd3({
  hosts: job.hosts,
  faultHandling: { global: noPolicy, host: () => noPolicy },
  grpcOptions: { 'grpc.max_reconnect_backoff_ms': 500 },
});

function unfenced(plain: Plain): Send {
  return (id) =>
    plain.write(id).then(
      () => 'acknowledged',
      () => 'unknown',
    );
}

function answerOf(error: unknown): Answer {
  if (error instanceof FencedError) return 'refused';
  if (error instanceof WriteUnknownError) return 'unknown';
  if (error instanceof LockError) return 'unsent';
  throw error;
}

async function fenced(counter: Counter, { place }: Plain, bearer: NamedToken): Promise<Send> {
  const answer = (write: Promise<void>) => write.then(() => 'acknowledged' as const, answerOf);
  if (COUNTERS[counter].store === 'file') {
    const writer = await FencedWriter.open(bearer, fileTarget(place));
    return (id) => answer(writer.write(id));
  }
  const writer = await FencedWriter.open(bearer, etcdTarget(client));
  return (id) => answer(writer.write([{ put: place, value: id }]));
}

/** One read-modify-write. The arms differ only in whether it goes through a `FencedWriter`. */
export function updaterOf(counter: Counter): () => Promise<unknown> {
  const lock = new Lock(client, counter, LEASE);
  const plain = plainStore(counter, job.dir, plainEtcd);

  async function update(hold: Hold): Promise<void> {
    const { token } = hold;
    const pausing = cue.pauseIn === counter;
    // A writer that has the hold notices most losses itself. With the bare token, the store must.
    const bearer = pausing || randomInt(2) ? hold.toJSON() : hold;
    const send = COUNTERS[counter].fenced ? await fenced(counter, plain, bearer) : unfenced(plain);

    const parent = await plain.read();
    record({ is: 'read', counter, token, id: parent });
    if (pausing && cue.pauseIn === counter) {
      record({ is: 'pausing', worker: job.worker });
      await once(cues, 'line');
    }
    await dwell(hold);

    const id = randomBytes(8).toString('hex');
    record({ is: 'write', counter, token, id, parent });
    record({ is: 'answer', counter, id, answer: await send(id) });
  }

  return () => lock.withLock((hold) => witness(hold, 'exclusive', () => update(hold)), patience());
}
