import { oneByOne } from '../database';
import { type Driver, ignoreErrorEvents, textOf } from './driver';

/** What is used of a connection of the `mariadb` package. */
interface MariadbConnection {
  readonly info: unknown;
  query(...args: unknown[]): Promise<unknown>;
  destroy(): void;
}

/** For Sequelize's `mariadb` dialect. */
export const mariadbDriver: Driver = {
  engine: 'mysql',
  adopt(raw) {
    const connection = raw as MariadbConnection & NodeJS.EventEmitter;
    ignoreErrorEvents(connection);
    return {
      run: oneByOne((sql) => connection.query({ sql, nestTables: false })),
      destroy: () => connection.destroy(),
      guarded: (guard) => ({
        info: connection.info,
        query: async (...args: unknown[]) =>
          (await guard.send(textOf(args[0]), () => connection.query(...args))) ?? {},
      }),
    };
  },
};
