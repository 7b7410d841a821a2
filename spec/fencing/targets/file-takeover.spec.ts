import { expect } from 'chai';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileTarget } from '../../../lib/fencing/targets/file';
import { FencedWriter } from '../../../lib/fencing/writer';
import { type Child, startScript, tempDir } from '../../support';

describe('fileTarget, taken over from other processes', () => {
  let directory: ReturnType<typeof tempDir>;
  let file: string;
  const holders: Child[] = [];

  const open = (token: number) => FencedWriter.open({ name: 'report', token }, fileTarget(file));
  const content = () => readFileSync(file, 'utf8');

  function startHolder(): Child {
    holders.push(startScript(join(__dirname, 'file-holder.ts'), [file]));
    return holders.at(-1)!;
  }

  /** Waits for its refusal, and gives the content of the last write that it saw done. */
  async function lastWrite(holder: Child, token: number): Promise<string> {
    const count = (await holder.line('refused')).split(' ').at(-1);
    return `${token} ${count} ${'.'.repeat(5000)}`;
  }

  beforeEach(() => {
    directory = tempDir();
    file = join(directory.path, 'report');
  });

  afterEach(async () => {
    await Promise.all(holders.splice(0).map((holder) => holder.kill()));
    directory.remove();
  });

  for (const state of ['running', 'frozen']) {
    it(`holds the last write that a ${state} holder saw done, from open on`, async () => {
      const holder = startHolder();
      for (let token = 1; token < 160; token += 2) {
        holder.send(`${token}`);
        await holder.line('writing');
        if (state === 'frozen') holder.freeze();
        await open(token + 1);
        const seen = content();
        holder.thaw();
        expect(await lastWrite(holder, token)).to.equal(seen);
        expect(content()).to.equal(seen);
      }
    });
  }

  it('leaves only the highest of three processes that open at once writing', async () => {
    const racers = [startHolder(), startHolder(), startHolder()];
    for (let token = 10; token <= 300; token += 10) {
      const highest = racers.shift()!;
      racers.forEach((racer, index) => racer.send(`${token - index - 1}`));
      highest.send(`${token}`);
      await highest.line('writing');
      expect(parseInt(content())).to.equal(token);
      await Promise.all(racers.map((racer) => racer.line('refused')));
      await open(token + 1);
      expect(await lastWrite(highest, token)).to.equal(content());
      racers.push(highest);
    }
  });

  it('is whole after its holder is killed, and the successor clears what was left', async () => {
    const holder = startHolder();
    holder.send('5');
    await holder.line('writing');
    await holder.kill();
    await open(7);
    expect(content()).to.match(/^5 \d+ \.{5000}$/);
    expect(readdirSync(`${file}.fence`, { recursive: true })).to.have.length(3);
  });
});
