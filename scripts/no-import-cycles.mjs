// An ESLint rule that reports each import which leads back to its own file. The usual plugins pass
// over imports of types, but a cycle of types ties two files together just as much for a reader.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import ts from 'typescript';

function resolveImport(from, specifier) {
  if (!specifier.startsWith('.')) return undefined;
  const stem = resolve(dirname(from), specifier);
  return [`${stem}.ts`, `${stem}/index.ts`].find(existsSync);
}

const importsByFile = new Map();

function importsOf(file) {
  if (!importsByFile.has(file)) {
    const { importedFiles } = ts.preProcessFile(readFileSync(file, 'utf8'));
    const files = importedFiles.flatMap(({ fileName }) => resolveImport(file, fileName) ?? []);
    importsByFile.set(file, files);
  }
  return importsByFile.get(file);
}

/** The files from `from` to `to`, where imports lead there. */
function pathBetween(from, to, visited = new Set()) {
  if (from === to) return [to];
  if (visited.has(from)) return undefined;
  visited.add(from);
  for (const next of importsOf(from)) {
    const rest = pathBetween(next, to, visited);
    if (rest) return [from, ...rest];
  }
  return undefined;
}

export default {
  create({ filename, cwd, report }) {
    function check(node) {
      const imported = node.source && resolveImport(filename, node.source.value);
      const cycle = imported && pathBetween(imported, filename);
      if (!cycle) return;
      const files = cycle.map((file) => relative(cwd, file)).join(' → ');
      report({ node, message: `This import is part of a cycle: ${files}.` });
    }
    return { ImportDeclaration: check, ExportNamedDeclaration: check, ExportAllDeclaration: check };
  },
};
