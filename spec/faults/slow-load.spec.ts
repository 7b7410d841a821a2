import { expect } from 'chai';
import { Election } from '../../lib';
import { useEtcd } from '../support';
import { useClients } from '../support/clients';
import { besideAHold, sized } from './slow-support';

describe('Under a flood of reads from its own client', function () {
  this.timeout(120_000);
  const etcd = useEtcd();
  const clients = useClients(etcd);

  const calls = sized(5000, 30_000);
  it(`a hold is kept, and ${calls} calls of isCurrent are answered`, async () => {
    const client = clients.connect();
    await besideAHold(client, async ({ name, token }) => {
      const ask = () => client.isCurrent(name, token);
      expect(new Set(await Promise.all(Array.from({ length: calls }, ask)))).to.eql(
        new Set([true]),
      );
    });
  });

  const observers = sized(2000, 20_000);
  it(`a hold is kept, and ${observers} observers are told who leads`, async () => {
    const client = clients.connect();
    const done = new AbortController();
    const observe = (_: unknown, n: number) =>
      new Election(client, `election-${n}`).observe({ signal: done.signal });
    const iterators = Array.from({ length: observers }, observe);
    let waiting: Promise<unknown> | undefined;
    await besideAHold(client, async () => {
      const first = await Promise.all(iterators.map((each) => each.next()));
      expect(first.filter(({ done, value }) => !done && !value)).to.have.length(observers);
      const [change, ...others] = iterators.map((each) => each.next());
      waiting = Promise.allSettled(others);
      const told = await new Election(clients.connect(), 'election-0').run(() => change!);
      expect(told.value).to.have.property('token');
    });
    done.abort();
    await waiting;
  });
});
