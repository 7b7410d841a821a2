import { QueryTypes, Sequelize } from 'sequelize';
import { sequelizeTarget } from '../../../../../lib/fencing/targets/sequelize';
import type { Connect } from '../access';

const viaSequelize =
  (dialect: 'postgres' | 'mysql' | 'mariadb'): Connect =>
  ({ user: username, ...config }, max = 10) => {
    const db = new Sequelize({ dialect, username, ...config, pool: { max }, logging: false });
    return {
      orm: db,
      target: (options) => sequelizeTarget(db, options),
      sql(text, transaction) {
        const type = /^(SELECT|SHOW)/.test(text) ? QueryTypes.SELECT : QueryTypes.RAW;
        return db.query(text, { transaction, type });
      },
      transaction: (work) => db.transaction(work),
      nested: (transaction, work) => db.transaction({ transaction }, work),
      end: () => db.close(),
    };
  };

export const SEQUELIZE = {
  postgres: viaSequelize('postgres'),
  mysql: viaSequelize('mysql'),
  mariadb: viaSequelize('mariadb'),
};
