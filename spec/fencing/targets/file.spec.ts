import { expect } from 'chai';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { FencedError, WriteUnknownError } from '../../../lib/errors';
import type { Content } from '../../../lib/fencing/content';
import { fileTarget } from '../../../lib/fencing/targets/file';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection, run, tempDir } from '../../support';
import { keepsTheContract } from '../../support/contract';

describe('fileTarget', () => {
  let directory: ReturnType<typeof tempDir>;
  const at = (name: string) => join(directory.path, name);
  const open = (name: string, token: number) =>
    FencedWriter.open({ name: 'report', token }, fileTarget(at(name)));
  const text = (name: string) => fs.readFileSync(at(name), 'utf8');
  const fenceOf = (name: string) =>
    fs.readdirSync(at(`${name}.fence`), { recursive: true, encoding: 'utf8' }).sort();
  const draftsOf = (name: string) => fenceOf(name).filter((entry) => /\/(?!keep$)/.test(entry));

  beforeEach(() => (directory = tempDir()));
  afterEach(() => directory.remove());

  keepsTheContract<Content>({
    holds: 'one value',
    target: (place) => fileTarget(at(place)),
    input: (_place, value) => value,
    read: async (place) => (await fileTarget(at(place)).read())?.toString(),
    async writePaused({ place, value, open, pause }) {
      const writer = await open(fileTarget(at(place)));
      const rename = fs.promises.rename;
      fs.promises.rename = (from, to) => {
        fs.promises.rename = rename;
        return pause().then(() => rename(from, to));
      };
      return writer.write(value);
    },
    streaming: {
      input: (stream) => stream,
      size: async (place) => fs.statSync(at(place)).size,
      leftovers: async (place) => draftsOf(place),
    },
  });

  it('writes strings, bytes, Node streams and web streams', async () => {
    const writer = await open('file', 5);
    fs.writeFileSync(at('source'), 'node');
    const contents: [Content, string][] = [
      ['héllo', 'héllo'],
      [new Uint8Array([0, 104, 105, 0]).subarray(1, 3), 'hi'],
      [fs.createReadStream(at('source')), 'node'],
      [new Blob(['web']).stream(), 'web'],
      ['', ''],
    ];
    for (const [content, expected] of contents) {
      await writer.write(content);
      expect(text('file')).to.equal(expected);
    }
  });

  it('keeps the file when given something other than content', async () => {
    const writer = await open('file', 5);
    await writer.write('kept');
    for (const content of [undefined, 7, { a: 1 }, ['a']]) {
      expect(await rejection(writer.write(content as never))).to.be.instanceOf(TypeError);
    }
    expect(text('file')).to.equal('kept');
  });

  it('passes on the error of a source file that is missing', async () => {
    const writer = await open('file', 5);
    const outcome = await rejection(writer.write(fs.createReadStream(at('missing'))));
    expect(outcome).to.include({ code: 'ENOENT', path: at('missing') });
  });

  it('keeps its fence where empty directories and files are removed', async () => {
    await (await open('file', 7)).write('kept');
    await run('find', [directory.path, '-mindepth', '1', '-empty', '-delete']);
    expect(await rejection(open('file', 5))).to.include({ code: 'FENCED', highest: 7 });
  });

  it('has one fence for a file and a link to it, even before the file exists', async () => {
    fs.symlinkSync('file', at('link'));
    const older = await open('link', 5);
    await older.write('through the link');
    await FencedWriter.open({ name: 'report', token: 7 }, fileTarget(pathToFileURL(at('file'))));
    expect(await rejection(older.write('late'))).to.be.instanceOf(FencedError);
    expect(await rejection(open('link', 6))).to.be.instanceOf(FencedError);
    expect(text('file')).to.equal('through the link');
    expect(fs.readlinkSync(at('link'))).to.equal('file');
  });

  it('refuses a directory, a missing parent and a bad path, and creates nothing', async () => {
    fs.mkdirSync(at('folder'));
    expect(String(await rejection(open('folder', 5)))).to.include('regular file');
    expect(await rejection(open('missing/file', 5))).to.include({ path: at('missing') });
    expect(() => fileTarget('')).to.throw(RangeError, 'path');
    expect(fs.readdirSync(directory.path)).to.deep.equal(['folder']);
  });

  it('keeps one workspace, however often it is opened', async () => {
    for (const token of [5, 5, 7, 7, 7]) await open('file', token);
    await rejection(open('file', 6));
    expect(fenceOf('file').join()).to.match(/^(7\.[0-9a-f]+),\1\/keep,owner\.0$/);
  });

  it('stops writing when its fence is deleted, and does not make it again', async () => {
    const writer = await open('file', 5);
    fs.rmSync(at('file.fence'), { recursive: true });
    expect(String(await rejection(writer.write('late')))).to.include('is gone');
    expect(fs.readdirSync(directory.path)).to.deep.equal([]);
  });

  it('calls a write unknown where the file is replaced and the flush fails', async () => {
    const writer = await open('file', 5);
    const { open: openFile } = fs.promises;
    const cause = new Error('EIO');
    fs.promises.open = (path, flags, mode) =>
      flags === 'r' ? Promise.reject(cause) : openFile(path, flags, mode);
    const error = await rejection(writer.write('new')).finally(() => (fs.promises.open = openFile));
    expect(error).to.be.instanceOf(WriteUnknownError).and.include({ cause });
    expect(text('file')).to.equal('new');
  });

  it('passes on a failure to read other than a missing file', async () => {
    expect(await rejection(fileTarget(directory.path).read())).to.include({ code: 'EISDIR' });
  });

  it('lets only one of two locks that open it at once own it', async () => {
    const names = Array.from({ length: 10 }, (_, index) => `lock ${index}`);
    const opened = await Promise.allSettled(
      names.map((name) => FencedWriter.open({ name, token: 5 }, fileTarget(at('file')))),
    );
    expect(opened.filter(({ status }) => status === 'fulfilled')).to.have.length(1);
  });

  it('keeps its owner when it refuses an older holder of fewer names', async () => {
    const openAs = (name: string | string[], token: number) =>
      FencedWriter.open({ name, token }, fileTarget(at('file')));
    await openAs(['a', 'b'], 7);
    expect(await rejection(openAs('a', 5))).to.be.instanceOf(FencedError);
    await openAs('b', 9);
  });

  it('reads the fence of format 1, and refuses a format that it does not know', async () => {
    fs.mkdirSync(at('file.fence/41.00ff'), { recursive: true });
    fs.writeFileSync(at('file.fence/owner.0'), '{"format":1,"names":["report"]}');
    expect(await rejection(open('file', 40))).to.include({ highest: 41 });
    await open('file', 42);
    fs.writeFileSync(at('file.fence/owner.0'), '{"format":2,"names":["report"]}');
    expect(String(await rejection(open('file', 43)))).to.include('later release');
  });
});
