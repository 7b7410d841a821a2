import { createRequire } from 'node:module';
import type { Content, Target } from '../../lib';

/** Two ways to make one write, equally durable. */
export interface Case {
  readonly title: string;
  unfenced(): Promise<unknown>;
  fenced(): Promise<unknown>;
}

/** Starts what a target needs, yields its cases one by one, and cleans up in a `finally`. */
export type Cases = () => AsyncIterable<Case>;

/** Starts what a target that takes streams needs, hands it to `use`, and cleans up. */
export type WithStreamTarget = (
  use: (target: Target<Content, unknown>) => Promise<void>,
) => Promise<void>;

export function loadCases(target: string): { cases: Cases; withStreamTarget?: WithStreamTarget } {
  return createRequire(__filename)(`./cases/${target}`);
}
