import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { expect } from 'chai';
import ts from 'typescript';
import { ensureBuilt, ROOT, tempDir } from './support';

const FENCED_BLOCK = /^ *```(\w*).*\n([^]*?)^ *```$/gm;

const pages = ['.', 'docs', 'docs/stores', 'examples', 'bench']
  .map((dir) => join(ROOT, dir))
  .filter((dir) => existsSync(dir))
  .flatMap((dir) => readdirSync(dir).map((file) => join(dir, file)))
  .filter((path) => path.endsWith('.md'));

const read = (page: string) => readFileSync(page, 'utf8');
const prose = (page: string) => read(page).replace(FENCED_BLOCK, '');

/**
 * Each `ts` block as a module beside its page, padded so that its line numbers are the page's.
 * A block stands alone, but for a comment straight above it, which readers do not see:
 * `<!-- given: import type { Lock } from 'etcd-fenced-lock'; declare const lock: Lock; -->`.
 */
function modulesOf(page: string, text = read(page)): [string, string][] {
  return [...text.matchAll(FENCED_BLOCK)]
    .filter(([, language]) => language === 'ts' || language === 'typescript')
    .map((block, index) => {
      const above = text.slice(0, block.index);
      const given = /<!-- given:((?:(?!-->)[^])*)-->\s*$/.exec(above)?.[1] ?? '';
      const padding = above.replace(/[^\n]/g, '');
      return [`${page}.${index + 1}.mts`, `${given.replaceAll('\n', ' ')}${padding}\n${block[2]}`];
    });
}

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(page: string): string[] {
  const slugs = [...prose(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading!
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-'),
  );
  return slugs.map((slug, index) => {
    const repeats = slugs.slice(0, index).filter((earlier) => earlier === slug).length;
    return repeats ? `${slug}-${repeats}` : slug;
  });
}

function brokenLinksOf(page: string): string[] {
  const links = prose(page)
    .replace(/`[^`\n]*`/g, '')
    .match(/(?<=\]\(|^\[[^\]]+\]: |(?:src|href)=")[^\s)"]+/gm);
  return (links ?? []).filter((link) => {
    if (/^[a-z]+:/.test(link)) return false;
    const [path, anchor] = link.split('#');
    const target = path ? join(dirname(page), decodeURI(path)) : page;
    if (!existsSync(target)) return true;
    return anchor && target.endsWith('.md') && !anchorsOf(target).includes(anchor);
  });
}

/** Compiles the modules as one program, and returns a way to ask for the errors in some. */
function compile(modules: [string, string][]): (some: [string, string][]) => string {
  const texts = new Map(modules);
  const { config } = ts.readConfigFile(join(ROOT, 'tsconfig.json'), ts.sys.readFile);
  const { options } = ts.convertCompilerOptionsFromJson(config.compilerOptions, ROOT);
  const host = ts.createCompilerHost(options);
  host.getCurrentDirectory = () => ROOT;
  host.readFile = (path) => texts.get(path) ?? ts.sys.readFile(path);
  const program = ts.createProgram([...texts.keys()], options, host);
  return (some) => {
    const files = some.map(([path]) => program.getSourceFile(path)!);
    const errors = files.flatMap((file) => ts.getPreEmitDiagnostics(program, file));
    return ts.formatDiagnostics(errors, host);
  };
}

const FAULTY_PAGE = `# A page
[there](#a-page), [gone](#gone), [lost](lost.md)

<!-- given: import type { Lock } from 'etcd-fenced-lock'; declare const lock: Lock; -->
~~~ts
await lock.acquire({ timeout: 1 });
~~~
`.replaceAll('~', '`');

describe('the docs', function () {
  this.timeout(300_000);
  const faulty = modulesOf(join(ROOT, 'faulty.md'), FAULTY_PAGE);
  let errorsIn: ReturnType<typeof compile>;

  before(async () => {
    await ensureBuilt();
    errorsIn = compile([...faulty, ...pages.flatMap((page) => modulesOf(page))]);
  });

  for (const page of pages) {
    it(`${relative(ROOT, page)} has only working links, and code that type-checks`, () => {
      expect(brokenLinksOf(page)).to.eql([]);
      const errors = errorsIn(modulesOf(page));
      if (errors) expect.fail(`\n${errors}`);
    });
  }

  it('would fail on a wrong option, naming its line', () => {
    expect(errorsIn(faulty)).to.match(/^faulty\.md\S*\(6,\d+\).*'timeout'.*\n$/);
  });

  it('would fail on a link to a missing file or heading', () => {
    const dir = tempDir();
    writeFileSync(join(dir.path, 'faulty.md'), FAULTY_PAGE);
    expect(brokenLinksOf(join(dir.path, 'faulty.md'))).to.eql(['#gone', 'lost.md']);
    dir.remove();
  });
});
