// One contender in a process of its own: a line of JSON in for each job, and a line out.
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { measure, type Sample } from '../support';
import { LOCKS } from './locks';

export interface Job {
  /** Each worker has its own lock, named by this and its number. */
  name: string;
  workers: number;
  ms: number;
  workMs?: number;
  /** Each cycle takes a name that was never used before, as a lock for each order does. */
  newNames?: boolean;
}

export interface Reply extends Sample {
  /** With `workMs`: when each piece of work began, by the wall clock. */
  enteredAt: number[];
}

async function serve(lock: keyof typeof LOCKS, address: string): Promise<void> {
  const cycle = LOCKS[lock](address);
  let cycles = 0;
  for await (const line of createInterface(process.stdin)) {
    const { name, workers, ms, workMs, newNames } = JSON.parse(line) as Job;
    const enteredAt: number[] = [];
    const work = async () => {
      if (!workMs) return;
      enteredAt.push(performance.timeOrigin + performance.now());
      await sleep(workMs);
    };
    const sample = await measure(workers, ms, (worker) =>
      cycle(`${name}-${newNames ? cycles++ : worker}`, work),
    );
    console.log(JSON.stringify({ ...sample, enteredAt } satisfies Reply));
  }
}

void serve(process.argv[2] as keyof typeof LOCKS, process.argv[3]!);
