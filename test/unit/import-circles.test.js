import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Linter } from 'eslint';
import { noImportCircles } from '../../scripts/no-import-circles.js';
import { scratch } from '../support/shell.js';

const cwd = scratch();

/** What the rule says of a.ts, which imports b.ts, which imports c.ts. */
function lint(c) {
  const files = { a: "import './b.js';", b: "export * from './c.js';", c };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, `${name}.ts`), text);
  const config = {
    files: ['*.ts'],
    plugins: { own: { rules: { noImportCircles } } },
    rules: { 'own/noImportCircles': 'error' },
  };
  return new Linter({ cwd }).verify(files.a, config, join(cwd, 'a.ts')).map(({ message }) => message);
}

test.each(["import { a } from './a.js';", "import type { A } from './a.js';", "type A = import('./a.js').A;"])(
  'a circle through `%s` is named',
  (text) => expect(lint(text)).toEqual(['This import closes a circle: a.ts → b.ts → c.ts → a.ts.']),
);

test('a circle that a file only leads to is not blamed on it', () => {
  expect(lint("import './b.js';")).toEqual([]);
});
