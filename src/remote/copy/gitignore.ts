import { existsSync, readFileSync } from 'node:fs';
import { basename, dirname, join, relative, resolve, sep } from 'node:path';
import ignore, { type Ignore } from 'ignore';
import type { Filter } from './tree.js';

interface Rules {
  directory: string;
  patterns: Ignore;
}

/** Leaves out `.git`, and what the .gitignore files under `top`, and above it in its repository, name. */
export function ignoredUnder(top: string): Filter {
  const root = resolve(top);
  const outer = directoriesAbove(root).flatMap(rulesIn);
  // Whoever names an ignored directory, such as build/, wants what is in it.
  const known = new Map([[root, [...rulesIn(root), ...(isNamed(outer, root, true) ? [] : outer)]]]);
  const rulesFor = (directory: string): Rules[] => {
    if (!known.has(directory)) {
      const inherited = rulesFor(dirname(directory)).map((rules) => admitting(directory, rules));
      known.set(directory, [...rulesIn(directory), ...inherited]);
    }
    return known.get(directory) ?? [];
  };
  return (name, isDirectory) => {
    const file = join(root, name);
    return basename(file) === '.git' || isNamed(rulesFor(dirname(file)), file, isDirectory);
  };
}

/** The nearest first, up to the repository's top. There are none outside a repository. */
function directoriesAbove(directory: string, passed: string[] = []): string[] {
  if (existsSync(join(directory, '.git'))) return passed;
  const parent = dirname(directory);
  return parent === directory ? [] : directoriesAbove(parent, [...passed, parent]);
}

function rulesIn(directory: string): Rules[] {
  const file = join(directory, '.gitignore');
  return existsSync(file) ? [{ directory, patterns: patternsOf(readFileSync(file, 'utf8')) }] : [];
}

function patternsOf(source: string | Ignore): Ignore {
  return ignore.default({ ignorecase: false, allowRelativePaths: true }).add(source);
}

/** A nearer file has taken this directory back in, so the rule that names it must not hide its content. */
function admitting(directory: string, rules: Rules): Rules {
  const name = nameFor(rules, directory, true);
  if (!rules.patterns.ignores(name)) return rules;
  return { ...rules, patterns: patternsOf(rules.patterns).add(`!/${name.replace(/[*?[\\]/g, '\\$&')}`) };
}

/** The nearest file that speaks of it decides. */
function isNamed(all: Rules[], file: string, isDirectory: boolean): boolean {
  for (const rules of all) {
    const { ignored, unignored } = rules.patterns.test(nameFor(rules, file, isDirectory));
    if (ignored || unignored) return ignored;
  }
  return false;
}

function nameFor({ directory }: Rules, file: string, isDirectory: boolean): string {
  return relative(directory, file).replaceAll(sep, '/') + (isDirectory ? '/' : '');
}
