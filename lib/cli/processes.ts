import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';

export interface ProcessInfo {
  readonly pid: number;
  readonly parent: number;
  readonly session: number;
  /** When it started, which tells it from a later process with the same pid. */
  readonly born: string;
}

const KERNEL_THREAD = 0x200000;

/** Undefined where the process has just ended, or belongs to another user. */
function readProc(pid: number | string, file: string): string | undefined {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return undefined;
  }
}

function statOf(pid: number | string): ProcessInfo[] {
  const stat = readProc(pid, 'stat') ?? '';
  // The program's name comes before these, in brackets, and may hold anything.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const { 0: state, 1: parent, 3: session, 6: flags, 19: born = '' } = fields;
  if (!state || state === 'Z' || Number(flags) & KERNEL_THREAD) return [];
  return [{ pid: Number(pid), parent: Number(parent), session: Number(session), born }];
}

/** Small container images have no `ps`. */
function processesInProc(): ProcessInfo[] {
  return readdirSync('/proc').flatMap((name) => (/^\d+$/.test(name) ? statOf(name) : []));
}

/** macOS does not tell a process's session, so its group stands in. */
export function processesByPs(): ProcessInfo[] {
  const columns = ['pid=', 'ppid=', 'pgid=', 'stat=', 'lstart='].flatMap((column) => [
    '-o',
    column,
  ]);
  const text = execFileSync('/bin/ps', ['-A', ...columns], { encoding: 'utf8' });
  const lines = text.matchAll(/^ *(\d+) +(\d+) +(\d+) +[^Z ]\S* +(.*\S)/gm);
  return Array.from(lines, ([, pid, parent, group, born = '']) => {
    return { pid: Number(pid), parent: Number(parent), session: Number(group), born };
  });
}

const onLinux = process.platform === 'linux';

/** Every process that has not ended. */
export const liveProcesses = onLinux ? processesInProc : processesByPs;

/** Undefined where the process has ended. */
export function birthOf(pid: number): string | undefined {
  return (onLinux ? statOf(pid) : processesByPs()).find((each) => each.pid === pid)?.born;
}

/** While a process loads a new program, its environment and its command line both read as empty. */
function environmentOf(pid: number): string {
  for (let tries = 0; ; tries++) {
    const [commandLine, environment] = [readProc(pid, 'cmdline'), readProc(pid, 'environ')];
    const reallyEmpty = tries > 0 && commandLine !== '';
    if (environment !== '' || reallyEmpty || tries === 50) return environment ?? '';
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
  }
}

/** An environment variable that the descendants of a process inherit, and no other process has. */
export interface Marker {
  readonly variable: string;
  /** No process that started before this has it. */
  readonly since: string | undefined;
}

export const newMarker = (): Marker => ({
  variable: `LOCK_RUN_${randomBytes(8).toString('hex')}`,
  since: birthOf(process.pid),
});

/** Known on Linux only. */
export function hasMarker({ pid, born }: ProcessInfo, { variable, since }: Marker): boolean {
  if (!onLinux || Number(born) < Number(since)) return false;
  return `\0${environmentOf(pid)}`.includes(`\0${variable}=`);
}
