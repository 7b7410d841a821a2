import { EtcdStore } from '../../lib/store/etcd-store';
import type { EtcdOptions } from '../../lib/store/options';
import { FAILOVER_MS, type Op, type Store, type Txn } from '../../lib/store/store';
import { startProxy, until } from '../support';

export const all = (...success: Op[]): Txn => ({ when: [], success, failure: [] });

export const put = (store: Store, key = 'key', value = '') =>
  store.txn(all({ op: 'put', key, value }), FAILOVER_MS);

export const read = (store: Store, key = 'key') => store.txn(all({ op: 'read', key }), FAILOVER_MS);

/** Repeats a call as the library does. It fails where a call is refused rather than unanswered. */
export async function repeated<T>(call: () => Promise<T>): Promise<T> {
  const [outcome] = await until(async () => {
    const settled = await Promise.allSettled([call()]);
    if (settled[0].status === 'fulfilled' || settled[0].reason.failure !== 'unanswered') {
      return settled;
    }
    throw settled[0].reason;
  });
  if (outcome.status === 'rejected') throw outcome.reason;
  return outcome.value;
}

/** Opens stores and proxies, sets variables, and undoes it all after each test. */
export function useStores() {
  const stops: (() => unknown)[] = [];
  afterEach(async () => {
    for (const stop of stops.splice(0).reverse()) await stop();
  });
  const keep = <T extends { stop(): unknown }>(server: T) => {
    stops.push(() => server.stop());
    return server;
  };
  return {
    keep,
    proxy: async (target: string) => keep(await startProxy(target)),

    /** `events` gets a line for each thing that the store's listener is told. */
    open(options: EtcdOptions) {
      const store = new EtcdStore(options);
      const events: string[] = [];
      store.listen({
        connected: (host) => events.push(`connected ${host}`),
        disconnected: (host) => events.push(`disconnected ${host}`),
        replaced: () => events.push('replaced'),
      });
      stops.push(() => store.close());
      return Object.assign(store, { events });
    },

    setEnv(variables: Record<string, string | undefined>): void {
      const set = (name: string, value: string | undefined) => {
        if (value === undefined) Reflect.deleteProperty(process.env, name);
        else process.env[name] = value;
      };
      for (const [name, value] of Object.entries(variables)) {
        const before = process.env[name];
        stops.push(() => set(name, before));
        set(name, value);
      }
    },
  };
}
