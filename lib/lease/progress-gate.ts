/** Taking a lock from healthy work lets two workers in. Waiting longer for stuck work costs only time. */
export const USUAL_STALL_TIMEOUT_MS = 300_000;

/** A step that cannot report progress, and is allowed until `deadline`. */
export interface Step {
  readonly deadline: number;
}

/** Decides when work counts as stalled. */
export class ProgressGate {
  readonly #stallTimeoutMs: number;
  #progressDue: number;
  #progressAt: number | undefined;
  #steps: Set<Step> | undefined;

  constructor(stallTimeoutMs: number, now: number) {
    this.#stallTimeoutMs = stallTimeoutMs;
    this.#progressDue = now + stallTimeoutMs;
  }

  /** When the work stalls, unless it reports progress first. */
  get deadline(): number {
    return this.#withSteps(this.#progressDue);
  }

  /** When the work last reported progress, if it ever has. */
  get progressAt(): number | undefined {
    return this.#progressAt;
  }

  /** In a blocked event loop no work is idle by choice, so there the gate cannot be off. */
  deadlineIfBlocked(since: number): number {
    if (this.#progressDue < Infinity) return this.deadline;
    return this.#withSteps(Math.max(since, this.#progressAt ?? since) + USUAL_STALL_TIMEOUT_MS);
  }

  progress(now: number): void {
    this.#progressAt = now;
    this.#progressDue = now + this.#stallTimeoutMs;
  }

  /** The step's allowance takes the place of the stall timeout, even where it is shorter. */
  begin(step: Step): void {
    this.#progressDue = 0;
    (this.#steps ??= new Set()).add(step);
  }

  /** The end of a step counts as progress. Returns the new deadline. */
  end(step: Step, now: number): number {
    this.#steps?.delete(step);
    this.progress(now);
    return this.deadline;
  }

  #withSteps(progressDue: number): number {
    let deadline = progressDue;
    if (this.#steps) for (const step of this.#steps) deadline = Math.max(deadline, step.deadline);
    return deadline;
  }
}
