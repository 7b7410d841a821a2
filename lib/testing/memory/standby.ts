import { LeaseCell } from '../../lease/heartbeat/cells';
import type { Standby } from '../../lease/heartbeat/standby';
import type { Database } from './database';

/** Takes the heartbeat thread's place. A database in this process can simply keep a lease. */
export function standbyFor({ leases }: Database): Standby {
  return {
    keep({ ids, memory }) {
      const cell = new LeaseCell(memory, 0);
      const stops = ids.map((id) => leases.keep(id));
      return {
        update: (elapsedMs) => cell.markRenewed(elapsedMs),
        end: () => stops.forEach((stop) => stop()),
      };
    },
  };
}
