import { weightOf, type Batch, type BatchLimits } from './backlog';

/** A transaction costs as much as sixty operations in it, but one for all would leave etcd idle. */
export const MAX_LIMITS: BatchLimits = { maxOperations: 128, maxWeight: 256 };
const FIRST_OPERATIONS = 32;
const MIN_OPERATIONS = 8;
/** A reply that takes this much longer than the quickest has waited behind our other requests. */
const MAX_QUEUEING_MS = 400;

/**
 * How much goes into one transaction. On a narrow link large transactions would queue up in front of
 * the renewals, so the size starts small, doubles while replies are prompt, and halves when not.
 */
export class BatchSize implements BatchLimits {
  #maxOperations = FIRST_OPERATIONS;
  #maxWeight = MAX_LIMITS.maxWeight;
  #quickestMs = Infinity;

  get maxOperations(): number {
    return this.#maxOperations;
  }

  get maxWeight(): number {
    return this.#maxWeight;
  }

  answered(batch: Batch, latencyMs: number): void {
    this.#quickestMs = Math.min(this.#quickestMs, Math.max(latencyMs, 0));
    const queueingMs = latencyMs - this.#quickestMs;
    if (batch.length < this.#maxOperations) return;
    if (queueingMs > MAX_QUEUEING_MS) {
      this.#maxOperations = Math.max(this.#maxOperations / 2, MIN_OPERATIONS);
    } else if (queueingMs < MAX_QUEUEING_MS / 4) {
      this.#maxOperations = Math.min(this.#maxOperations * 2, MAX_LIMITS.maxOperations);
    }
  }

  /** etcd, or a proxy before it, has a lower limit than the default. */
  tooLarge(batch: Batch): void {
    this.#maxWeight = Math.min(this.#maxWeight, weightOf(batch) >> 1);
  }
}
