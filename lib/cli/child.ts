import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import type { Readable, Writable } from 'node:stream';
import { isatty } from 'node:tty';
import { quote } from '../errors';
import { failure } from './failure';
import { Family, signalProcess } from './family';
import { birthOf, type Marker } from './processes';

/**
 * On a terminal the child stays in this process's group, so that it can open /dev/tty and obeys
 * Ctrl-C and Ctrl-Z. Elsewhere it leads a session, by which its descendants are known.
 */
export const onTerminal = [0, 1, 2].some((fd) => isatty(fd));

/** The exit code by which a shell reports a signal. */
export const statusOf = (signal: NodeJS.Signals) => 128 + constants.signals[signal];

export interface Child {
  readonly pid: number;
  readonly family: Family;
  readonly exited: Promise<{ status: number; signalled: boolean }>;
  /** Signals the child, or once that has exited, what is left of its family. */
  signal(signal: NodeJS.Signals): void;
}

function relay(from: Readable | null, to: Writable, onData: () => void): void {
  // The child then finds its own output closed, as it would have without us.
  to.on('error', () => from?.destroy());
  from?.on('data', onData).pipe(to, { end: false });
}

function cannotRun(file: string, { code }: NodeJS.ErrnoException): Error {
  return code === 'ENOENT'
    ? failure(
        'COMMAND_NOT_FOUND',
        `${quote(file)} was not found. No shell is used: for one, write -- sh -c '…'.`,
      )
    : failure('CANNOT_RUN', `${quote(file)} could not be run (${String(code)}).`);
}

export interface ChildOptions {
  /** Set in its environment, or where undefined, removed from it. */
  readonly variables: NodeJS.ProcessEnv;
  readonly marker: Marker;
  /** Where this is given, the child's output passes through this process. */
  readonly onOutput: (() => void) | undefined;
}

export async function startChild(
  [file = '', ...args]: readonly string[],
  { variables, marker, onOutput }: ChildOptions,
): Promise<Child> {
  let child: ChildProcess;
  try {
    child = spawn(file, args, {
      env: { ...process.env, ...variables, [marker.variable]: '1' },
      detached: !onTerminal,
      stdio: onOutput ? ['inherit', 'pipe', 'pipe'] : 'inherit',
    });
    if (child.pid === undefined) await once(child, 'spawn');
  } catch (error) {
    throw cannotRun(file, error as NodeJS.ErrnoException);
  }
  if (onOutput) {
    relay(child.stdout, process.stdout, onOutput);
    relay(child.stderr, process.stderr, onOutput);
  }
  const pid = child.pid as number;
  const family = new Family({ marker, child: { pid, born: birthOf(pid) } });
  return {
    pid,
    family,
    exited: new Promise((resolve) => {
      child.once('exit', (code, signal) => {
        resolve({ status: signal ? statusOf(signal) : Number(code), signalled: signal !== null });
      });
    }),
    signal(signal) {
      // Looked for first: should the child die of this, some could no longer be traced to it.
      const members = family.members();
      const running = (child.exitCode ?? child.signalCode) === null;
      for (const each of running ? [pid] : members) signalProcess(each, signal);
    },
  };
}
