import { LockHeldError, type LockLostError } from '../../lib';
import type { LockEmitter } from '../../lib/locks/events';
import type { Entry } from './ledger';
import { PROMPT_MS, type Process } from './process';
import type { Rule } from './referee';
import type { World } from './world';

/** What a caller asks for. */
export interface Wish {
  readonly names: readonly string[];
  readonly mode: 'exclusive' | 'shared' | 'semaphore';
  readonly stallTimeoutMs: number;
}

/** One grant, as its events and its work show it. */
export interface Term {
  readonly token: number;
  readonly entries: readonly Entry[];
  readonly grantedAt: number;
  /** By the holder's clock. The library may know of later progress, such as a write. */
  stallsFrom: number;
  working: boolean;
  ended?: { readonly as: LockLostError['reason']; readonly at: number };
}

/** Follows one call through its events, and holds each grant and each loss against the ledger. */
export class Caller {
  readonly name: string;
  term: Term | undefined;
  #entries: readonly Entry[] = [];
  readonly #startedAt: number;
  #waiting = true;
  #expectsGrant: (() => void) | undefined;

  constructor(
    readonly world: World,
    readonly process: Process,
    readonly wish: Wish,
    emitter: LockEmitter,
  ) {
    this.name = `${process.name}#${++world.callers}`;
    this.#startedAt = world.scheduler.now;
    emitter.on('queued', ({ token }) => this.#queued(token));
    emitter.on('acquired', ({ token }) => this.#acquired(token));
    emitter.on('failed', ({ error }) => this.#failed(error));
    emitter.on('lost', ({ token, error }) => this.#ended(token, error.reason));
    emitter.on('released', ({ token }) => this.#ended(token, 'released'));
  }

  fail(rule: Rule, detail: string): void {
    this.world.referee.fail(rule, `${this.name} ${detail}`);
  }

  entryCleared(): void {
    if (!this.#waiting || !this.#entries.every(({ clearAt }) => clearAt !== undefined)) return;
    this.#expectsGrant = this.world.referee.at(this.process.calm(PROMPT_MS), () => {
      if (!isRemoved(this.#entries)) this.fail('no one waits for what is free', 'still waits');
    });
  }

  entryRemoved(entry: Entry): void {
    if (this.term?.token === entry.token && this.term.working) this.expectLoss(this.term);
  }

  /** The entry of work that is running is gone. Only force or a pause excuses its not knowing. */
  expectLoss(term: Term): void {
    const { referee, scheduler } = this.world;
    if (term.ended) return;
    const unaware = () => {
      if (term.ended || !term.working) return;
      this.fail('4: a holder is told first', `works on under ${term.token}, which is gone`);
    };
    if (isForced(term.entries)) referee.at(this.process.calm(PROMPT_MS), unaware);
    else if (scheduler.now < Math.max(this.process.pausedUntil, this.process.timersLateUntil) + 2)
      referee.at(this.process.running(0), unaware);
    else unaware();
  }

  #queued(token: number): void {
    this.world.referee.log?.(`${this.name} is queued with ${token}`);
    this.#waiting = true;
    this.#claim(token);
    this.entryCleared();
  }

  #acquired(token: number): void {
    const { referee } = this.world;
    referee.log?.(`${this.name} ACQUIRES ${this.wish.names} ${this.wish.mode} with ${token}`);
    referee.count(`${this.wish.mode} grant`);
    this.#waiting = false;
    const entries = this.#claim(token);
    const stallsFrom = this.process.now() + this.wish.stallTimeoutMs;
    this.term = { token, entries, grantedAt: this.world.scheduler.now, stallsFrom, working: false };
    this.world.terms.set(`${this.name} ${token}`, this.term);
    // The reply that grants it may have been on its way when its entry was removed by force.
    if (!isForced(entries)) this.#checkGrant(this.term);
    if (entries.some(({ clearAt }) => clearAt === undefined)) {
      this.fail('2: grants follow the queue', `was granted ${token} out of turn`);
    }
  }

  #checkGrant({ token, entries }: Term): void {
    const { highest, holders } = this.world;
    for (const name of this.wish.names) {
      this.#checkCompany([...holders].filter((other) => other.#shutsOut(name)));
      if (this.wish.mode !== 'exclusive') continue;
      if (token <= (highest.get(name) ?? 0)) this.fail('1: tokens rise', `got ${token} of ${name}`);
      highest.set(name, token);
    }
    if (isRemoved(entries)) this.fail('2: grants follow the queue', `was granted ${token}, gone`);
    holders.add(this);
  }

  /** Whether it is at work on `name`, and has no excuse for being so beside another. */
  #shutsOut(name: string): boolean {
    const { term, process, wish } = this;
    const awake =
      this.world.scheduler.now >= Math.max(process.pausedUntil, process.timersLateUntil) + 2;
    return (
      !!term?.working &&
      !term.ended &&
      awake &&
      !isForced(term.entries) &&
      wish.names.includes(name)
    );
  }

  #checkCompany(others: readonly Caller[]): void {
    const { mode } = this.wish;
    const detail = `holds beside ${others.map(({ name }) => name)}`;
    if (mode === 'semaphore') {
      if (others.length >= this.world.plan.permits)
        this.fail('no more holders than permits', detail);
    } else if (others.some(({ wish }) => wish.mode !== mode)) {
      this.fail('no reader beside a writer', detail);
    } else if (mode === 'exclusive' && others.length > 0) {
      this.fail('4: a holder is told first', detail);
    }
  }

  #failed(error: unknown): void {
    this.world.referee.log?.(`${this.name} fails: ${error}`);
    this.#waiting = false;
    this.#abandon(0);
    if (
      error instanceof LockHeldError &&
      !this.world.ledger.usedSince(this.wish.names, this.#startedAt)
    ) {
      this.fail('no one waits for what is free', 'was told that a free lock is held');
    }
  }

  #ended(token: number, as: LockLostError['reason']): void {
    const { referee, scheduler, terms, holders } = this.world;
    const term = terms.get(`${this.name} ${token}`)!;
    referee.log?.(`${this.name} ends ${token} as ${as}`);
    referee.count(`hold ${as}`);
    if (term.ended) this.fail('5: a caller touches only its own entry', `ended ${token} twice`);
    term.ended = { as, at: scheduler.now };
    if (!this.#explains(term, as)) {
      this.fail(
        '6: progress keeps a hold, and only progress',
        `lost ${token} as ${as} for nothing`,
      );
    }
    if (term === this.term) holders.delete(this);
    // Lost work has a third of the TTL to wind down.
    if (term.entries === this.#entries) this.#abandon(as === 'released' ? 0 : 0.35);
  }

  #explains(
    { entries, stallsFrom, grantedAt, working }: Term,
    reason: LockLostError['reason'],
  ): boolean {
    const { process } = this;
    const troubledAt = Math.max(process.troubledUntil, process.pausedUntil);
    switch (reason) {
      case 'released':
        return true;
      case 'stalled':
        return process.now() >= stallsFrom;
      case 'expired':
        return this.world.scheduler.now < troubledAt + entries[0]!.ttlMs;
      case 'closed':
        return process.closing;
      default: {
        // A revocation takes with it the receipt of a release whose reply was lost.
        const unprovable = !working && process.leaseRevokedAt > grantedAt && troubledAt > grantedAt;
        return isForced(entries) || unprovable;
      }
    }
  }

  #claim(token: number): readonly Entry[] {
    this.#abandon(0);
    const entries = this.wish.names.flatMap((name) => this.world.ledger.find(name, token) ?? []);
    const own = entries.filter(({ process, caller }) => process === this.process && !caller);
    if (own.length < this.wish.names.length) {
      this.fail(
        '2: grants follow the queue',
        `has token ${token}, and no entry of its own with it`,
      );
    }
    for (const entry of own) {
      entry.reprieve?.();
      entry.caller = this;
    }
    return (this.#entries = own);
  }

  #abandon(ttls: number): void {
    this.#expectsGrant?.();
    for (const entry of this.#entries) this.world.ledger.abandon(entry, ttls * entry.ttlMs);
    this.#entries = [];
  }
}

export const isRemoved = (entries: readonly Entry[]) => entries.some(({ removed }) => removed);
export const isForced = (entries: readonly Entry[]) =>
  entries.some(({ removed }) => removed === 'by force');
