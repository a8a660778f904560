import { createReadStream } from 'node:fs';
import { LineCounter, isMap, parseAllDocuments, type Document } from 'yaml';
import { Refusal } from '../jobs/refusal.js';

export const MAX_MANIFEST_BYTES = 4 * 1024 * 1024;

export interface Manifest {
  name: string;
  /** With LF line ends and no byte-order mark. */
  text: string;
  documents: ManifestDocument[];
}

export interface ManifestDocument {
  node: Document.Parsed;
  /** The objects in it: itself, or a List's items. */
  objects: ManifestObject[];
}

export interface ManifestObject {
  value: Record<string, unknown>;
  /** From the document to the object. */
  path: (string | number)[];
  /** `file:line`. */
  place: string;
}

/** The file cannot be read at all. */
export class UnreadableFile extends Error {}

export async function readManifest(filename: string): Promise<Manifest> {
  const name = filename === '-' ? 'standard input' : filename;
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of (filename === '-'
      ? process.stdin
      : createReadStream(filename)) as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      if ((size += chunk.length) > MAX_MANIFEST_BYTES) break;
    }
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const causes: Record<string, string> = {
      ENOENT: 'there is no such file',
      EISDIR: 'it is a directory',
      EACCES: 'permission denied',
    };
    throw new UnreadableFile(`cannot read ${name}: ${causes[code ?? ''] ?? code}`);
  }
  if (size > MAX_MANIFEST_BYTES) throw new Refusal(`${name} is over the limit of 4 MiB`, 'pass the jobs alone');
  return parseManifest(name, Buffer.concat(chunks));
}

/** Reads YAML or JSON as kubectl does: YAML 1.1 with merge keys, in UTF-8 or, as PowerShell saves it, UTF-16. */
export function parseManifest(name: string, bytes: Buffer): Manifest {
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.subarray(0, 2).toString('hex')] ?? 'utf-8';
  const text = new TextDecoder(encoding)
    .decode(bytes)
    .replace(/\r\n?/g, '\n')
    // Left where saved files were joined.
    .replace(/^\uFEFF/gm, '')
    // JSON objects may follow each other with nothing between.
    .replace(/^(\}|\{.*\})(\s*\n)(?=\{)/gm, '$1$2--- ');
  const lines = new LineCounter();
  const nodes = parseAllDocuments(text, {
    version: '1.1',
    customTags: (tags) =>
      tags.filter((tag) => typeof tag === 'string' || !(tag.tag.endsWith('timestamp') || tag.format === 'TIME')),
    lineCounter: lines,
    // An excerpt of the source could show a private key.
    prettyErrors: false,
    logLevel: 'silent',
  });
  const placeOf = (offset: number): string => `${name}:${lines.linePos(offset).line}`;
  return { name, text, documents: nodes.map((node) => ({ node, objects: objectsIn(node, placeOf) })) };
}

function objectsIn(node: Document.Parsed, placeOf: (offset: number) => string): ManifestObject[] {
  const [error] = node.errors;
  if (error)
    throw new Refusal(`${placeOf(error.pos[0])}: this is not valid YAML or JSON: ${error.message.split(/: "|\n/)[0]}`);
  const start = node.contents?.range[0] ?? node.range[0];
  const collect = (value: unknown, path: ManifestObject['path']): ManifestObject[] => {
    if (value === null) return [];
    if (Array.isArray(value)) return value.flatMap((item, index) => collect(item, [...path, index]));
    const found: unknown = node.getIn(path, true);
    const place = placeOf((isMap(found) && found.range?.[0]) || start);
    if (typeof value !== 'object')
      throw new Refusal(`${place}: this is not a Kubernetes object`, 'it needs apiVersion and kind');
    const { kind, items } = value as Record<string, unknown>;
    const isList = typeof kind === 'string' && kind.endsWith('List') && Array.isArray(items);
    return isList ? collect(items, [...path, 'items']) : [{ value: value as Record<string, unknown>, path, place }];
  };
  let plain: unknown;
  try {
    // Through JSON, so that what anchors share becomes separate objects, and a cycle is caught.
    plain = JSON.parse(JSON.stringify(node.toJS({ maxAliasCount: 2000 }) ?? null));
  } catch (cause) {
    throw new Refusal(
      `${placeOf(start)}: this document's aliases cannot be expanded: ${(cause as Error).message.split('\n')[0]}`,
    );
  }
  return collect(plain, []);
}
