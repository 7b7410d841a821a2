import { once } from 'node:events';
import { expect } from 'chai';
import { Lock, Schedule } from '../../lib';
import { until, useEtcd } from '../support';
import { sh, useCommand } from './command';

describe('the runs command', () => {
  const etcd = useEtcd();
  const { clients, exec } = useCommand(etcd);

  it('shows the runs of run --once, newest first, as a table and as JSON', async () => {
    await exec('run', 'job', '--once', 'monday', '--holder', 'me', ...sh('true'));
    await exec('run', 'job', '--once', 'tuesday', '--holder', 'me', ...sh('exit 3'));
    const [heading, ...rows] = (await exec('runs', 'job')).stdout.split('\n');
    expect(heading).to.match(/^ID +STATE +ATTEMPTS +HOLDER +TOKEN +STARTED +TOOK +LAST ERROR$/);
    expect(rows).to.have.length(2);
    expect(rows[0]).to.match(/^tuesday +failed +1 +me +\d+ +\S+Z +\S+s +.*status: 3/);
    expect(rows[1]).to.match(/^monday +succeeded +1 +me +\d+ +\S+Z +\S+s +-$/);

    const { stdout, output } = await exec('runs', 'job', '--limit', '1', '--json');
    expect(JSON.parse(stdout).map(({ id }: any) => id)).to.eql(['tuesday']);
    expect(output).to.include('older runs');
  });

  it("keeps control characters in a run's id and error off the terminal", async () => {
    const fail = () => Promise.reject(new Error('one\n\x1b[2Jtwo'));
    await new Lock(clients.connect(), 'job').runOnce('a\rb', fail).catch(() => undefined);
    const { stdout } = await exec('runs', 'job');
    expect(stdout.split('\n')[1]).to.match(/^"a\\rb" .*"Error: one\\n\\u001b\[2Jtwo"$/);
  });

  it('has a failed run of a schedule made again, and says why not for any other', async () => {
    const schedule = new Schedule(clients.connect(), 'job', { cron: '* * * * * *', attempts: 1 });
    const ids: string[] = [];
    const failed = once(schedule, 'runFailed');
    void schedule.run((_, { id }) => ids.push(id) === 1 && Promise.reject(new Error('no luck')));
    const [{ id }] = await failed;
    expect(await exec('runs', 'job', '--retry', id)).to.include({ code: 0 });
    await until(() => ids.lastIndexOf(id) > 0);

    const refused = await exec('runs', 'other', '--retry', id);
    expect(refused.code).to.equal(1);
    expect(refused.output).to.include('no such schedule');
  });
});
