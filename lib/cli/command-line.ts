import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { quote } from '../errors';
import { asUsage, usage } from './failure';

const text = { type: 'string' } as const;
const toggle = { type: 'boolean' } as const;

const COMMON = {
  help: { type: 'boolean', short: 'h' },
  version: toggle,
  json: toggle,
  endpoints: { type: 'string', multiple: true },
  cacert: text,
  cert: text,
  key: text,
  user: text,
  password: text,
  prefix: text,
  'command-timeout': text,
} as const;

const RUN = {
  ttl: text,
  timeout: text,
  try: toggle,
  shared: toggle,
  once: text,
  keep: text,
  'stall-timeout': text,
  'kill-after': text,
  'leave-running': toggle,
  holder: text,
};
const RUNS = { limit: text, retry: text };
const RELEASE = { token: text };
const SERVE = { host: text, port: text, 'bearer-token-file': text };

const SYNTAX = {
  run: { form: 'run NAME -- COMMAND…', names: 1, own: RUN },
  list: { form: 'list', names: 0, own: {} },
  status: { form: 'status NAME', names: 1, own: {} },
  runs: { form: 'runs NAME', names: 1, own: RUNS },
  release: { form: 'release NAME --token N', names: 1, own: RELEASE },
  serve: { form: 'serve', names: 0, own: SERVE },
};

const parse = (args: readonly string[]) =>
  parseArgs({
    args: [...args],
    options: { ...COMMON, ...RUN, ...RUNS, ...RELEASE, ...SERVE },
    allowPositionals: true,
    tokens: true,
  });

export type CommandName = keyof typeof SYNTAX;
export type Flags = ReturnType<typeof parse>['values'];

export interface Invocation {
  readonly command: CommandName;
  readonly flags: Flags;
  /** The lock's name, for the commands that take one. */
  readonly name: string;
  /** What `run` is to start, and its arguments. */
  readonly argv: readonly string[];
}

const isCommand = (word: string): word is CommandName => Object.hasOwn(SYNTAX, word);

const malformed = (command: CommandName) =>
  usage(`Write it as: etcd-fenced-lock ${SYNTAX[command].form}`);

/** Flags may stand before or after the command's name, as with etcdctl. */
export function parseCommandLine(args: readonly string[]): Invocation | 'help' | 'version' {
  const { values: flags, positionals, tokens } = asUsage(() => parse(args));
  const [command, ...names] = positionals;
  const dashes = tokens.find(({ kind }) => kind === 'option-terminator');
  const argv = command === 'run' && dashes ? args.slice(dashes.index + 1) : [];
  // In `run job df -h` the flag is meant for df, and exit code 0 would say that df had run.
  if (command === 'run' && names.length > 1 + argv.length) throw malformed(command);
  if (flags.help || command === 'help') return 'help';
  if (flags.version) return 'version';
  if (command === undefined || !isCommand(command)) {
    const fault = command === undefined ? 'Name a command' : `${quote(command)} is not a command`;
    throw usage(`${fault}. Use ${Object.keys(SYNTAX).join(', ')} or --help.`);
  }

  const { names: count, own } = SYNTAX[command];
  const stray = Object.keys(flags).find((flag) => !(flag in COMMON || flag in own));
  if (stray) throw usage(`--${stray} does not apply to ${command}.`);
  if (names.length !== count + argv.length || (command === 'run' && !argv[0])) {
    throw malformed(command);
  }
  return { command, flags, name: names[0] ?? '', argv };
}

/** The value of a flag that must be a whole number. */
export function wholeNumber(flag: string, given: string | undefined, min: number, max: number) {
  const value = /^\s*\d+\s*$/.test(given ?? '') ? Number(given) : NaN;
  if (value >= min && value <= max) return value;
  throw usage(`--${flag} needs a whole number from ${min} to ${max}.`);
}

/** The content of the file that a flag names. The error leaves out the name, which may be a key. */
export function fileOf(flag: string, path: string | undefined): Buffer | undefined {
  try {
    return path === undefined ? undefined : readFileSync(path);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw usage(`--${flag} names a file that cannot be read (${String(code)}).`);
  }
}
