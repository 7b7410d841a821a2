import { LockClient } from '../locks/client';
import {
  authFromEnvironment,
  credentialsFromEnvironment,
  hostsFromEnvironment,
} from '../store/config/environment';
import type { Invocation } from './command-line';
import { durationOf } from './duration';
import { asUsage, usage } from './failure';

/** The client that the flags and the environment describe. It has not connected yet. */
export function connect({ command, flags }: Invocation): LockClient {
  const auth = asUsage(() => authFromEnvironment(flags));
  if (!auth && flags.password !== undefined) throw usage('--password needs --user.');
  // A job can wait out an election or two. A person or an HTTP caller wants an answer.
  const patienceMs = command === 'run' ? undefined : 5000;
  const options = {
    hosts: flags.endpoints ?? asUsage(hostsFromEnvironment),
    credentials: credentialsFromEnvironment(flags),
    auth,
    prefix: flags.prefix,
    holder: flags.holder,
    unavailableTimeoutMs: durationOf('command-timeout', flags['command-timeout']) ?? patienceMs,
  };
  return asUsage(() => new LockClient(options));
}
