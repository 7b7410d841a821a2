// The program that a `Watchdog` starts.
import { createInterface } from 'node:readline';
import { Alarm, systemClock } from '../clock';
import { Family } from './family';
import { carryOut, machineNow, type Order } from './watchdog';

// A service manager signals every process of a service, and the child may take its time to end.
for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => undefined);

const orders = createInterface({ input: process.stdin });
let order: Order | undefined;

const alarm = new Alarm(systemClock, () => {
  const overdue = order;
  // Timers come before input, where a later order may be waiting.
  setImmediate(() => order === overdue && orders.close());
});

orders.on('line', (line) => {
  order = JSON.parse(line) as Order;
  alarm.cancel();
  alarm.scheduleAt(order.until - machineNow() + systemClock.now());
});

orders.once('close', () => {
  const stopped = order && carryOut(order, new Family(order.lineage));
  void Promise.resolve(stopped).then(() => process.exit());
});
