// An eslint rule. eslint-plugin-import's no-cycle does not do, since it passes over imports of types.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import ts from 'typescript';

/** The project's own files that a file imports in any way, each with the place of its name in the text. */
function importsOf(file, text = readFileSync(file, 'utf8')) {
  return ts
    .preProcessFile(text)
    .importedFiles.filter(({ fileName }) => fileName.startsWith('.'))
    .map(({ fileName, pos }) => ({ file: resolve(dirname(file), fileName.replace(/\.js$/, '.ts')), pos }))
    .filter((imported) => existsSync(imported.file));
}

/** A chain of imports from one file to another, if there is one. */
function chain(from, to, seen) {
  if (from === to) return [to];
  if (seen.has(from)) return undefined;
  seen.add(from);
  for (const { file } of importsOf(from)) {
    const rest = chain(file, to, seen);
    if (rest) return [from, ...rest];
  }
  return undefined;
}

export const noImportCircles = {
  meta: { type: 'problem', messages: { circle: 'This import closes a circle: {{files}}.' } },
  create: ({ cwd, filename, sourceCode, report }) => ({
    Program() {
      const seen = new Set();
      for (const { file, pos } of importsOf(filename, sourceCode.text)) {
        const circle = chain(file, filename, seen);
        if (!circle) continue;
        const files = [filename, ...circle].map((each) => relative(cwd, each)).join(' → ');
        report({ loc: sourceCode.getLocFromIndex(pos), messageId: 'circle', data: { files } });
      }
    },
  }),
};
