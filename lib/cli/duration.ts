import { DAY_MS } from '../clock';
import { quote } from '../errors';
import { usage } from './failure';

const UNITS = [
  { symbol: 'd', ms: DAY_MS, spelling: /^(d|days?)$/ },
  { symbol: 'h', ms: 3_600_000, spelling: /^(h|hrs?|hours?)$/ },
  { symbol: 'm', ms: 60_000, spelling: /^(m|mins?|minutes?)$/ },
  { symbol: 's', ms: 1000, spelling: /^(s|secs?|seconds?)$/ },
  { symbol: 'ms', ms: 1, spelling: /^(ms|msecs?|milliseconds?)$/ },
];

const PART = /(\d*\.?\d+)\s*([a-z]+)\s*/gy;

/** Milliseconds, or NaN. A bare number is seconds, as for flock and etcdctl. */
function parse(given: string): number {
  const text = given.trim().toLowerCase();
  if (/^\d*\.?\d+$/.test(text)) return Number(text) * 1000;
  if (text === '' || text.replace(PART, '') !== '') return NaN;
  let total = 0;
  for (const [, amount, unit = ''] of text.matchAll(PART)) {
    total += Number(amount) * (UNITS.find(({ spelling }) => spelling.test(unit))?.ms ?? NaN);
  }
  return total;
}

/** In its two largest units, such as `3m20s`. Below a second it is in milliseconds. */
export function formatDuration(ms: number): string {
  const index = UNITS.findIndex((unit) => ms >= unit.ms);
  const [large, small] = [UNITS[index], UNITS[index + 1]];
  if (!large) return '0s';
  const rest = small && small.ms > 1 ? Math.floor((ms % large.ms) / small.ms) : 0;
  return `${Math.floor(ms / large.ms)}${large.symbol}${small && rest ? `${rest}${small.symbol}` : ''}`;
}

/** The milliseconds in a flag's value, where it is given. */
export function durationOf(flag: string, given: string | undefined, min = 1, max = 3650 * DAY_MS) {
  if (given === undefined) return undefined;
  const ms = Math.round(parse(given));
  if (ms >= min && ms <= max) return ms;
  const wanted = Number.isNaN(ms)
    ? 'a duration such as 30s, 5m or 1h30m'
    : `from ${formatDuration(min)} to ${formatDuration(max)}`;
  throw usage(`--${flag} must be ${wanted}, not ${quote(given)}.`);
}
