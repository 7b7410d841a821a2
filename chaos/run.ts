import { cpus } from 'node:os';
import { startEtcd, tempDir, until } from '../spec/support';
import { idleIn } from './check/liveness';
import { spreadsIn } from './check/partitions';
import { inflict, type Stage } from './faults';
import { finishSchedule } from './finish-schedule';
import { type Event, now, stamp } from './history';
import { type Counter, COUNTER_NAMES, MEMBERS, RESUME_LIMIT_MS, WORKERS } from './plan';
import { startProbing } from './probe';
import { schedule } from './schedule';
import { plainStore } from './stores';
import { WorkerProcess } from './worker-process';

export interface RunOptions {
  seed: number;
  /** The run ends with the first cycle of faults to finish after this. */
  minutes: number;
  log(line: string): void;
}

/** Whether every worker completes every workload again, and has its share of the partitions. */
function resumes(history: Event[]): Promise<boolean> {
  const from = history.push(stamp({ is: 'healed' })) - 1;
  const resumed = () => idleIn(history.slice(from)).length === 0 && spreadsIn(history.slice(from));
  return until(resumed, { timeoutMs: RESUME_LIMIT_MS, intervalMs: 100 }).catch(() => false);
}

async function play(stage: Stage, { seed, minutes, log }: RunOptions): Promise<void> {
  if (!(await resumes(stage.history))) return;
  const startedAt = now();
  for (const cycle of schedule(seed)) {
    for (const round of cycle) {
      const seconds = ((now() - startedAt) / 1000).toFixed(0).padStart(5);
      log(`${seconds} s  ${round.map(({ kind }) => kind).join(', ')}`);
      await Promise.all(round.map((fault) => inflict(stage, fault)));
      if (!(await resumes(stage.history))) return;
    }
    if (now() - startedAt >= minutes * 60_000) return;
  }
}

/** Runs the workers under the schedule's faults, and adds all that happens to `history`. */
export async function runChaos(history: Event[], options: RunOptions): Promise<void> {
  const etcd = await startEtcd({ members: MEMBERS, peerProxies: true });
  const dir = tempDir();
  const workers: WorkerProcess[] = [];
  const stopProbing = startProbing(etcd, history);
  try {
    const machine = `${cpus().length} × ${cpus()[0]?.model}`;
    const setting = `etcd ${await etcd.version()}, Node.js ${process.version}, ${machine}`;
    history.push(stamp({ is: 'start', seed: options.seed, setting }));

    const storeOf = (counter: Counter) => plainStore(counter, dir.path, etcd.client);
    for (const counter of COUNTER_NAMES) await storeOf(counter).write('');
    for (const worker of WORKERS) {
      workers.push(
        await WorkerProcess.start({ worker, hosts: etcd.hosts, dir: dir.path }, history),
      );
    }

    await play({ etcd, workers, history }, options);

    await Promise.all(workers.map((worker) => worker.finish()));
    await finishSchedule(etcd.hosts, history);
    for (const counter of COUNTER_NAMES) {
      history.push(stamp({ is: 'final', counter, id: await storeOf(counter).read() }));
    }
  } finally {
    await Promise.all(workers.map((worker) => worker.remove()));
    await stopProbing();
    await etcd.stop();
    dir.remove();
  }
}
