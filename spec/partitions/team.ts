import { expect } from 'chai';
import { Partitions } from '../../lib';
import type { Hold, LockClient, PartitionExit, PartitionsOptions } from '../../lib';
import { until } from '../support';
import { aborted } from '../support/clients';

type Partition = number | string;
type Work = (hold: Hold, partition: Partition) => unknown;

/** One call of the callback. */
export interface Term {
  readonly worker: string;
  readonly partition: Partition;
  readonly hold: Hold;
  running: boolean;
}

export const idle = (hold: Hold) => aborted(hold.signal);

/** The workers of the group `orders`, and a record of every call of their callbacks. */
export class Team {
  readonly terms: Term[] = [];
  readonly exits: PartitionExit<Partition>[] = [];
  /** The partitions that a callback was started on while another still held them. */
  readonly shared: Partition[] = [];
  readonly #latest = new Map<Partition, Term>();

  join(
    worker: string,
    client: LockClient,
    options: PartitionsOptions<Partition>,
    work: Work = idle,
  ) {
    const partitions = new Partitions<Partition>(client, 'orders', options);
    partitions.on('exited', (exit) => this.exits.push(exit));
    const stopping = new AbortController();
    const run = partitions.run(
      async (hold, partition) => {
        const last = this.#latest.get(partition);
        if (last?.running && last.hold.held) this.shared.push(partition);
        const term = { worker, partition, hold, running: true };
        this.terms.push(term);
        this.#latest.set(partition, term);
        try {
          await work(hold, partition);
        } finally {
          term.running = false;
        }
      },
      { signal: stopping.signal },
    );
    return { client, partitions, run, leave: (reason?: unknown) => (stopping.abort(reason), run) };
  }

  /** The terms that are at work, and have not been asked to stop. */
  owners(worker?: string): Term[] {
    return this.terms.filter(
      (term) =>
        term.running && !term.hold.signal.aborted && term.worker === (worker ?? term.worker),
    );
  }

  /** Waits until these workers own `count` partitions between them, in even shares. */
  async settled(count: number, ...workers: string[]): Promise<void> {
    await until(() => {
      const shares = workers.map((worker) => this.owners(worker).length);
      expect(shares.reduce((sum, share) => sum + share)).to.equal(count);
      expect(Math.max(...shares) - Math.min(...shares)).to.be.at.most(1);
      return true;
    });
    expect(new Set(this.owners().map(({ partition }) => partition)).size).to.equal(count);
  }

  /** The terms that began during `change`, and the earlier ones that it disturbed. */
  async during(change: () => Promise<unknown>): Promise<{ started: Term[]; stopped: Term[] }> {
    const [before, known] = [this.owners(), this.terms.length];
    await change();
    const stopped = before.filter(({ hold }) => hold.signal.aborted);
    return { started: this.terms.slice(known), stopped };
  }
}

/** A new team for each test, in which no partition may ever have been shared. */
export function useTeam(): () => Team {
  let team: Team;
  beforeEach(() => void (team = new Team()));
  afterEach(() => expect(team.shared, 'shared partitions').to.eql([]));
  return () => team;
}
