import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { EtcdLeaseInvalidError } from 'etcd3';
import { type Etcd, type Member, type TcpProxy, until } from '../spec/support';
import type { PeerLinks } from '../spec/support/servers/etcd-peers';
import { type Event, now, stamp } from './history';
import { LONG_TTL_MS, RESUME_LIMIT_MS, TTL_MS } from './plan';
import type { Fault } from './schedule';
import type { WorkerProcess } from './worker-process';

export interface Stage {
  etcd: Etcd;
  workers: WorkerProcess[];
  history: Event[];
}

type Scene = Stage & Omit<Fault, 'worker' | 'member'> & { worker: WorkerProcess; member: Member };

/** How long a thawed member is given to find out that it no longer leads. */
const STEP_DOWN_MS = 1000;
/** How long a worker is given to finish the writes that it has begun. */
const SETTLE_MS = 500;

/** The round's other faults may take the majority away for a while. */
const persist = <T>(call: (options: { deadline: number }) => Promise<T>) =>
  until(() => call({ deadline: Date.now() + 2000 }), {
    timeoutMs: RESUME_LIMIT_MS,
    intervalMs: 100,
  });

/** Waits for a later event. Where none comes, the checker finds that work did not resume. */
async function next(history: Event[], matches: (event: Event) => boolean): Promise<void> {
  const from = history.length;
  await until(() => history.slice(from).some(matches)).catch(() => undefined);
}

/** Records that the worker was held back until `over` resolved. */
async function hinder(
  { worker, history }: Scene,
  over: Promise<unknown>,
  how: { member?: number; delayMs?: number } = {},
): Promise<void> {
  const since = now();
  await over;
  history.push(stamp({ is: 'hindrance', worker: worker.name, since, ...how }));
}

/** `delayMs` is what it adds to a round trip, where anything gets through. */
async function disturbTraffic(
  scene: Scene,
  begin: (proxy: TcpProxy) => void,
  end: (proxy: TcpProxy) => void,
  delayMs?: number,
): Promise<void> {
  const { worker, etcd, everyMember, linger, durationMs } = scene;
  const member = everyMember ? undefined : etcd.members.indexOf(scene.member);
  const proxies = worker.proxies.filter((_, index) => everyMember || index === member);
  if (linger) worker.cue({ lingerMs: durationMs });
  proxies.forEach(begin);
  await hinder(scene, sleep(durationMs), { member, delayMs });
  proxies.forEach(end);
}

/** Disturbs the links from a member to both the others, or to the next one only. */
async function disturbPeers(
  { etcd: { members, peers }, member, everyMember, durationMs }: Scene,
  begin: (proxy: TcpProxy) => void,
): Promise<void> {
  const other = members[(members.indexOf(member) + 1) % members.length];
  const links = (peers as PeerLinks).of(member.plan, everyMember ? undefined : other?.plan);
  links.forEach(begin);
  await sleep(durationMs);
  for (const link of links) link.release();
}

/** Each of these causes its fault, and resolves once it has healed it. */
const FAULTS: Record<Fault['kind'], (scene: Scene) => Promise<unknown>> = {
  async 'pause holder'(scene) {
    const { worker, counter, history } = scene;
    worker.cue({ pauseIn: counter });
    await next(history, (event) => event.is === 'pausing' && event.worker === worker.name);
    worker.freeze();
    const overtaken = next(history, (event) => {
      return event.is === 'answer' && event.counter === counter && event.answer === 'acknowledged';
    });
    await hinder(scene, overtaken);
    worker.cue({});
    worker.thaw();
  },

  async 'freeze worker'(scene) {
    scene.worker.freeze();
    await hinder(scene, sleep(scene.durationMs));
    scene.worker.thaw();
  },

  async 'block event loop'(scene) {
    const { worker, durationMs, delayMs } = scene;
    worker.cue({ sliceMs: delayMs });
    const over = sleep(durationMs).then(() => {
      worker.cue({});
      return sleep(delayMs); // The last slice.
    });
    await hinder(scene, over, { delayMs });
  },

  /** It is no hindrance: the worker reports progress, so it should keep its holds. */
  async compute({ worker, durationMs }) {
    worker.cue({ computeMs: TTL_MS + durationMs });
    await sleep(TTL_MS + durationMs);
  },

  async 'kill worker'({ worker, durationMs }) {
    await worker.kill();
    await sleep(durationMs);
    worker.restart();
  },

  async 'freeze member'({ member, durationMs, history }) {
    await member.freeze();
    await sleep(durationMs);
    // A leader that wakes up deposed can revoke live leases.
    const since = now();
    await member.thaw();
    await sleep(STEP_DOWN_MS);
    history.push(stamp({ is: 'removal', since }));
  },

  async 'kill member'({ member, durationMs }) {
    await member.kill();
    await sleep(durationMs);
    await member.start();
  },

  'move leader': ({ etcd, member }) => etcd.moveLeader(member),

  'partition members': (scene) => disturbPeers(scene, (link) => link.hold()),

  'slow members': (scene) => disturbPeers(scene, (link) => link.delay(scene.delayMs / 4)),

  'slow link': (scene) =>
    disturbTraffic(
      { ...scene, everyMember: true, durationMs: (scene.durationMs * LONG_TTL_MS) / (2 * TTL_MS) },
      (proxy) => proxy.delay(scene.delayMs / 2),
      (proxy) => proxy.release(),
      scene.delayMs,
    ),

  'cut traffic': (scene) =>
    disturbTraffic(
      scene,
      (proxy) => {
        proxy.refuse();
        proxy.cut();
      },
      (proxy) => proxy.accept(),
    ),

  'delay traffic': (scene) =>
    disturbTraffic(
      scene,
      (proxy) => proxy.delay(scene.durationMs / 5, scene.direction),
      (proxy) => proxy.release(),
      (scene.durationMs / 5) * (scene.direction === 'both' ? 2 : 1),
    ),

  'withhold traffic': (scene) =>
    disturbTraffic(
      scene,
      (proxy) => proxy.hold(scene.direction),
      (proxy) => proxy.release(),
    ),

  'swallow traffic': (scene) =>
    disturbTraffic(
      scene,
      (proxy) => proxy.swallow(scene.direction),
      (proxy) => proxy.heal(),
    ),

  compact: ({ member: { client } }) =>
    persist(async (options) => {
      const { header } = await client.kv.range({ key: Buffer.from('any') }, options);
      return client.kv.compact({ revision: header.revision, physical: true }, options);
    }),

  async 'revoke lease'({ worker, member: { client }, history }) {
    // The holders wait, or a fence could tell them of their loss before etcd does.
    worker.cue({ lingerMs: TTL_MS });
    await sleep(SETTLE_MS);
    const entries = { key: Buffer.from('locks/'), range_end: Buffer.from('locks0') };
    const ID = await persist(async (options) => {
      const { kvs } = await client.kv.range(entries, options);
      const own = kvs.filter(
        ({ key, value }) => !key.includes('%%') && value.includes(worker.name),
      );
      return own.length > 0 && own[randomInt(own.length)]?.lease;
    });
    const since = now();
    await persist((options) =>
      client.leaseClient.leaseRevoke({ ID }, options).catch((error: unknown) => {
        return error instanceof EtcdLeaseInvalidError;
      }),
    );
    history.push(stamp({ is: 'removal', worker: worker.name, since }));
  },
};

export async function inflict(stage: Stage, fault: Fault): Promise<void> {
  const { kind, afterMs, durationMs } = fault;
  const worker = stage.workers[fault.worker] as WorkerProcess;
  const member = stage.etcd.members[fault.member] as Member;
  await sleep(afterMs);
  stage.history.push(
    stamp({ is: 'fault', kind, worker: worker.name, member: fault.member, durationMs }),
  );
  await FAULTS[kind]({ ...stage, ...fault, worker, member });
}
