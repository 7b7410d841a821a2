import { expect } from 'chai';
import childProcess from 'node:child_process';
import * as fs from 'node:fs';
import { basename, join } from 'node:path';
import { fileTarget, type FileTargetOptions } from '../../../lib/fencing/targets/file';
import { FencedWriter } from '../../../lib/fencing/writer';
import { findProgram, orSkip, type Program, rejection, tempDir } from '../../support';

const [NOBODY, OTHER_GROUP] = [65534, 12345];

async function asNobody(work: () => Promise<void>): Promise<void> {
  process.seteuid!(NOBODY);
  await work().finally(() => process.seteuid!(0));
}

describe('fileTarget, and who may use the file', () => {
  let directory: ReturnType<typeof tempDir>;
  const at = (name: string) => join(directory.path, name);
  const open = (name: string, token: number, options?: FileTargetOptions) =>
    FencedWriter.open({ name: 'report', token }, fileTarget(at(name), options));
  const text = (name: string) => fs.readFileSync(at(name), 'utf8');
  const modeOf = (name: string) => fs.statSync(at(name)).mode & 0o777;

  beforeEach(() => (directory = tempDir()));
  afterEach(() => directory.remove());

  it('makes a file with the mode that any new file gets', async () => {
    fs.writeFileSync(at('other'), '');
    await (await open('file', 5)).write('new');
    expect(modeOf('file')).to.equal(modeOf('other'));
  });

  it('names a bad mode', () => {
    for (const mode of [644, '644', -1, 1.5]) {
      expect(() => fileTarget(at('file'), { mode } as never)).to.throw('mode');
    }
  });

  it('lets its usual user take over after a run by root', async function () {
    if (process.getuid?.() !== 0) this.skip();
    fs.chownSync(directory.path, NOBODY, NOBODY);
    const write = async (token: number) => (await open('file', token)).write(`by ${token}`);
    await asNobody(() => write(5));
    await write(6);
    await asNobody(() => write(7));
    expect(text('file')).to.equal('by 7');
  });

  for (const mode of [0o600, 0o777]) {
    it(`keeps mode ${mode.toString(8)}, and is no more open than that meanwhile`, async () => {
      fs.writeFileSync(at('file'), 'old');
      fs.chmodSync(at('file'), mode);
      const writer = await open('file', 5);
      async function* content() {
        yield 'secret';
        const draft = fs
          .readdirSync(at('file.fence'), { recursive: true, encoding: 'utf8' })
          .find((entry) => /\/(?!keep$)/.test(entry))!;
        expect(fs.statSync(at(`file.fence/${draft}`)).mode & 0o777 & ~mode).to.equal(0);
      }
      await writer.write(content());
      expect(fs.statSync(at('file')).mode & 0o777).to.equal(mode);
    });
  }

  it('keeps a mode that is narrowed during the write', async () => {
    fs.writeFileSync(at('file'), 'old', { mode: 0o644 });
    async function* content() {
      yield* ['one', 'two'];
      fs.chmodSync(at('file'), 0o600);
    }
    await (await open('file', 5)).write(content());
    expect(fs.statSync(at('file')).mode & 0o777).to.equal(0o600);
  });

  it("does not pass the rights of a group that it cannot keep to the writer's own", async function () {
    if (process.getuid?.() !== 0) this.skip();
    fs.chmodSync(directory.path, 0o777);
    fs.writeFileSync(at('file'), 'old');
    fs.chownSync(at('file'), 0, OTHER_GROUP);
    fs.chmodSync(at('file'), 0o664);
    await asNobody(async () => (await open('file', 5)).write('new'));
    expect(fs.statSync(at('file')).mode & 0o777).to.equal(0o644);
  });

  describe('with access control lists', () => {
    let setfacl: Program;
    let getfacl: Program;
    before(async function () {
      if (process.platform !== 'linux') this.skip();
      this.timeout(300_000);
      setfacl = await orSkip(this, () => findProgram('setfacl', { debian: ['acl'] }));
      getfacl = await findProgram('getfacl', { debian: ['acl'] });
    });
    const NAME = '-a file\n$(x)';
    const aclOf = () => getfacl.run(['-cnp', at(NAME)]);

    it('keeps the list of the file, even one that is set between two writes', async () => {
      fs.writeFileSync(at(NAME), 'old', { mode: 0o640 });
      const writer = await open(NAME, 5);
      await writer.write('first');
      await setfacl.run(['-m', 'user:65534:rw,group::-', at(NAME)]);
      const before = await aclOf();
      for (const content of ['second', 'third']) {
        await writer.write(content);
        expect([text(NAME), await aclOf()]).to.eql([content, before]);
      }
    });

    it("does not give the file its directory's default list", async () => {
      fs.writeFileSync(at(NAME), 'old', { mode: 0o640 });
      const before = await aclOf();
      const writer = await open(NAME, 5);
      await writer.write('first');
      await setfacl.run(['-Rdm', 'user:65534:rw', directory.path]);
      await writer.write('second');
      expect(await aclOf()).to.equal(before);
    });

    it('refuses a list that would apply to another group', async function () {
      if (process.getuid?.() !== 0) this.skip();
      fs.chmodSync(directory.path, 0o777);
      fs.writeFileSync(at(NAME), 'old');
      fs.chownSync(at(NAME), 0, OTHER_GROUP);
      await setfacl.run(['-m', 'user:1:r,group::-,other::r', at(NAME)]);
      const write = asNobody(async () => (await open(NAME, 5)).write('new'));
      expect(await rejection(write)).to.include({ code: 'TARGET_UNSUPPORTED' });
      expect(text(NAME)).to.equal('old');
    });

    const { spawn } = childProcess;
    /** Has each program in /bin run as the command that `instead` gives for its name. */
    function replacePrograms(instead: (name: string) => string[]): void {
      childProcess.spawn = ((program: string, args: string[], options: object) => {
        if (!/^\/bin\/(ls|cp)$/.test(program)) return spawn(program, args, options);
        const [file, ...first] = instead(basename(program));
        return spawn(file!, [...first, ...args], options);
      }) as typeof spawn;
    }
    afterEach(() => void (childProcess.spawn = spawn));

    it('refuses a write where cp reports success and has not copied the list', async () => {
      fs.writeFileSync(at(NAME), 'old', { mode: 0o600 });
      await setfacl.run(['-m', 'user:65534:rw', at(NAME)]);
      replacePrograms((name) => [name === 'cp' ? '/bin/true' : '/bin/ls']);
      const writer = await open(NAME, 5);
      expect(await rejection(writer.write('new'))).to.include({ code: 'TARGET_UNSUPPORTED' });
      expect(text(NAME)).to.equal('old');
    });

    it('tells a writer that is overtaken while it looks for a list that it is fenced', async () => {
      fs.writeFileSync(at(NAME), 'old', { mode: 0o640 });
      const writer = await open(NAME, 5);
      async function* content() {
        yield* ['one', 'two'];
        await open(NAME, 7);
      }
      expect(await rejection(writer.write(content()))).to.include({ code: 'FENCED' });
    });

    for (const system of ['BusyBox', 'no programs']) {
      describe(`on a system with ${system}`, () => {
        beforeEach(async function () {
          this.timeout(300_000);
          if (system !== 'BusyBox') return replacePrograms((name) => [at(name)]);
          const busybox = await orSkip(this, () => findProgram('busybox', { debian: ['busybox'] }));
          replacePrograms((name) => [busybox.path, name]);
        });

        for (const list of ['user:65534:rw', 'user:65534:-,group::r,other::r']) {
          it(`refuses to drop the list ${list}`, async () => {
            fs.writeFileSync(at(NAME), 'old', { mode: 0o600 });
            await setfacl.run(['-m', list, at(NAME)]);
            const before = await aclOf();
            const error = await rejection((await open(NAME, 5)).write('new'));
            expect(error).to.include({ code: 'TARGET_UNSUPPORTED' });
            expect(error.message).to.include('coreutils').and.include('{ mode: 0o6');
            expect([text(NAME), await aclOf()]).to.eql(['old', before]);
          });
        }

        it('makes a file that later holders can replace', async () => {
          for (const token of [5, 7]) await (await open('file', token)).write(`by ${token}`);
          expect([text('file'), modeOf('file')]).to.eql(['by 7', 0o600]);
        });

        it('makes and replaces a file with the mode that it is given', async () => {
          for (const mode of [0o664, 0o640]) {
            await (await open('file', 5, { mode })).write(`mode ${mode}`);
            expect([text('file'), modeOf('file')]).to.eql([`mode ${mode}`, mode]);
          }
        });
      });
    }
  });
});
