import { Scalar, isMap, isNode, isSeq, stringify, type Document, type Node, type YAMLMap } from 'yaml';
import { kindOf } from '../jobs/kinds.js';
import { Refusal } from '../jobs/refusal.js';
import { volcanoJob } from '../jobs/volcano.js';
import { editable, release } from './edit.js';
import { asJobObject } from './metadata.js';
import type { Manifest, ManifestDocument, ManifestObject } from './read.js';
import { replaceSshPlugin, type Replacement } from './volcano-plugin.js';

export interface Migrated {
  text: string;
  jobs: { object: ManifestObject; notes: string[]; refusal?: string }[];
}

/** Documents with no job to migrate are copied byte for byte, and so is a job that cannot be migrated. */
export function migrateManifest({ text, documents }: Manifest): Migrated {
  const jobs: Migrated['jobs'] = [];
  let output = '';
  let copied = 0;
  for (const document of documents) {
    const changes = document.objects.flatMap((object) => {
      try {
        const replacement =
          kindOf(object.value) === volcanoJob ? replaceSshPlugin(asJobObject(object.value)) : undefined;
        if (replacement) jobs.push({ object, notes: replacement.notes });
        return replacement ? [{ path: object.path, replacement }] : [];
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        jobs.push({ object, notes: [], refusal: error.message });
        return [];
      }
    });
    if (changes.length === 0 || !document.node.contents) continue;
    const [start, , end] = document.node.contents.range;
    const from = text.lastIndexOf('\n', start) + 1;
    // `--- {` shares its line with the marker.
    const marker = text.startsWith('---', from) ? '---\n' : '';
    output += text.slice(copied, from) + marker + rewrite(document, changes, text.slice(start, end));
    copied = end;
  }
  return { text: output + text.slice(copied), jobs };
}

function rewrite(
  { node }: ManifestDocument,
  changes: { path: ManifestObject['path']; replacement: Replacement }[],
  source: string,
): string {
  const document: Document = node;
  const leading: object[] = [];
  // From the last item back, so that an inserted Secret moves no job that is still to come.
  for (const { path, replacement } of changes.toReversed()) {
    applyTo(document, path, replacement);
    // The Secret goes first: the job is refused if its key is not there yet.
    const list = path.length > 0 ? editable(document, path.slice(0, -1)) : undefined;
    if (replacement.secret && isSeq(list))
      list.items.splice(Number(path.at(-1)), 0, document.createNode(replacement.secret));
    else if (replacement.secret) leading.push(replacement.secret);
  }
  if (isJson(source)) {
    const object: unknown = document.toJS();
    const whole = leading.length > 0 ? { apiVersion: 'v1', kind: 'List', items: [...leading, object] } : object;
    return `${JSON.stringify(whole, undefined, /^\s*[{[]\n([ \t]+)/.exec(source)?.[1] ?? 2)}\n`;
  }
  // What stands before and after the contents is copied from the source.
  const first = isMap(document.contents) ? document.contents.items[0]?.key : undefined;
  for (const holder of [document, document.contents, first]) {
    if (holder === document || isNode(holder)) Object.assign(holder, { commentBefore: null, spaceBefore: false });
  }
  document.comment = null;
  const style = {
    lineWidth: 0,
    flowCollectionPadding: /\{ \S/.test(source),
    indent: /^\w+:\n( +)\w/m.exec(source)?.[1]?.length ?? 2,
    indentSeq: !/^( *)\w+:\n\1- /m.test(source),
    directives: false,
  };
  return [...leading.map((secret) => stringify(secret, { lineWidth: 0 })), document.toString(style)].join('---\n');
}

function applyTo(document: Document, path: ManifestObject['path'], { annotations }: Replacement): void {
  const spec = editable(document, [...path, 'spec']) as YAMLMap;
  const plugins = editable(document, [...path, 'spec', 'plugins']) as YAMLMap;
  const comments = take(document, plugins, 'ssh');
  if (plugins.items.length === 0) comments.unshift(...take(document, spec, 'plugins'));

  const metadata = editable(document, [...path, 'metadata']) as YAMLMap;
  if (!isMap(editable(document, [...path, 'metadata', 'annotations'])))
    metadata.set('annotations', document.createNode({}));
  const target = metadata.get('annotations', true) as unknown as YAMLMap;
  Object.entries(annotations).forEach(([name, text], index) => {
    const key = Object.assign(new Scalar(name), { commentBefore: (index === 0 && comments.join('\n')) || undefined });
    target.delete(name);
    target.add(document.createPair(key, Object.assign(new Scalar(text), { type: Scalar.QUOTE_DOUBLE })));
  });
}

/** Removes a key and returns the comments that stood with it, which move to the annotations. */
function take(document: Document, map: YAMLMap, name: string): string[] {
  const index = map.items.findIndex(({ key }) => String(key) === name);
  const { key, value } = map.items[index] ?? {};
  const nodes = [key, value, ...(isSeq(value) ? value.items : [])].filter((node): node is Node => isNode(node));
  nodes.forEach((node) => release(document, node));
  map.items.splice(index, 1);
  const comments = nodes.flatMap(({ commentBefore, comment }) => [commentBefore, comment]);
  // The parser gives the comment above a first key to the map.
  if (index === 0) {
    comments.unshift(map.commentBefore);
    map.commentBefore = null;
  }
  return comments.filter((text): text is string => Boolean(text));
}

function isJson(source: string): boolean {
  try {
    return typeof JSON.parse(source) === 'object';
  } catch {
    return false;
  }
}
