// All of the command that needs etcd.
import type { LockClient } from '../locks/client';
import type { CommandName, Invocation } from './command-line';
import { list, release, status } from './inspect';
import type { Output } from './output';
import { run } from './run';
import { runs } from './runs';
import { serve } from './serve';

export { connect } from './connect';

type Command = (client: LockClient, invocation: Invocation, output: Output) => Promise<void>;

export const COMMANDS: Record<CommandName, Command> = { run, list, status, runs, release, serve };
