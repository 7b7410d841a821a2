import { isatty } from 'node:tty';
import { checkText } from '../arguments';
import { LockHeldError, LockLostError, type LossReason } from '../errors';
import { timingOf } from '../lease/timing';
import type { LockClient } from '../locks/client';
import { Lock } from '../locks/lock';
import { TTL_MS } from '../locks/config';
import { onTerminal, statusOf } from './child';
import type { Flags, Invocation } from './command-line';
import { durationOf } from './duration';
import { asUsage, Exit, failure, usage } from './failure';
import { Job } from './job';
import { shown, type Output } from './output';
import { showWait } from './waiting';

const LOSSES: Partial<Record<LossReason, string>> = {
  stalled: 'it wrote nothing for --stall-timeout',
  expired: 'the lease was not renewed in time. etcd was out of reach, or this process was paused',
  revoked: 'its entry or its lease was removed from etcd',
};

function settingsOf(flags: Flags) {
  const { once, keep } = flags;
  if (flags.try && flags.timeout !== undefined) throw usage('Give --try or --timeout, not both.');
  if (flags.shared && once !== undefined) throw usage('Give --shared or --once, not both.');
  if (keep !== undefined && once === undefined) throw usage('--keep needs --once.');
  const ttlMs = durationOf('ttl', flags.ttl, TTL_MS.min, TTL_MS.max) ?? 10_000;
  // A hold ends some time before etcd can let its lease go. Half is left for SIGKILL to act.
  const overrunMs = (ttlMs - timingOf(ttlMs).validityMs) / 2;
  return {
    ttlMs,
    stallTimeoutMs: durationOf('stall-timeout', flags['stall-timeout']) ?? Infinity,
    graceMs: durationOf('kill-after', flags['kill-after'], 0) ?? overrunMs,
    overrunMs,
    timeoutMs: flags.try ? 0 : durationOf('timeout', flags.timeout, 0),
    runId: once === undefined ? undefined : asUsage(() => checkText('--once', once)),
    keepMs: durationOf('keep', keep, 1000),
  };
}

/** The library's advice is for programs, so these are put in the command's terms. */
function explain(error: unknown, name: string): unknown {
  if (error instanceof LockHeldError) {
    return failure('LOCK_HELD', `${shown(name)} is held by ${shown(error.holder)}.`);
  }
  if (!(error instanceof LockLostError)) return error;
  const why = LOSSES[error.reason] ?? error.reason;
  return failure('LOCK_LOST', `${shown(name)} was lost while the command ran: ${why}.`);
}

export async function run(client: LockClient, { name, argv, flags }: Invocation, output: Output) {
  if (process.platform === 'win32') throw usage('run needs POSIX signals, which Windows lacks.');
  const { stallTimeoutMs, timeoutMs, runId, keepMs, ...timing } = settingsOf(flags);
  asUsage(() => checkText('NAME', name));
  const lock = new Lock(client, name, { ttlMs: timing.ttlMs, stallTimeoutMs });
  if (isatty(2) || output.json) showWait(client, lock, name, output);
  const warn = (message: string) => output.note({ event: 'warning', message }, message);
  const job = new Job(lock, {
    ...timing,
    argv,
    shared: flags.shared ?? false,
    leaveRunning: flags['leave-running'] ?? false,
    warn,
    watched: stallTimeoutMs < Infinity,
    started(pid, token) {
      if (output.json) output.note({ event: 'started', name, token, pid }, '');
    },
  });

  const wait = { timeoutMs, signal: job.interrupted };
  try {
    if (runId === undefined) {
      await lock.withLock(job.run, { ...wait, mode: flags.shared ? 'shared' : 'exclusive' });
    } else if (!(await lock.runOnce(runId, job.run, { ...wait, keepMs })).ran) {
      const text = `Run ${shown(runId)} of ${shown(name)} has succeeded already.`;
      output.note({ event: 'skipped', name, id: runId }, text);
    }
  } catch (error) {
    if (runId !== undefined && error === job.interrupted.reason) {
      warn(`Run ${shown(runId)} of ${shown(name)} was not recorded, because of a signal.`);
    }
    // A shell breaks out of its loop on Ctrl-C only where the command died of that.
    if (onTerminal && error instanceof Exit && error.status === statusOf('SIGINT')) {
      if (job.interrupted.aborted) process.once('exit', () => process.kill(process.pid, 'SIGINT'));
    }
    throw explain(error, name);
  } finally {
    await job.close();
  }
}
