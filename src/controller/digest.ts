// Digests of all that jobssh sets in an object, so that a plan can be compared with a cache that keeps no content.
import type { V1ObjectMeta, V1ServiceSpec } from '@kubernetes/client-node';
import { digestOf, type Files } from '../plan/keys.js';
import type { OwnedType } from '../plan/needs.js';
import { MANAGED_BY } from '../plan/owned.js';
import { SECRET_ANNOTATIONS } from '../plan/secrets.js';
import { SCRIPTS } from '../pod-scripts/scripts.js';
import { NOTES } from './notes.js';

export const OWN_ANNOTATIONS: string[] = [...Object.values(SECRET_ANNOTATIONS), ...Object.values(NOTES)];

function ownMetadata({ labels, annotations }: V1ObjectMeta = {}): unknown[] {
  return [
    ...Object.keys(MANAGED_BY).map((name) => labels?.[name]),
    ...OWN_ANNOTATIONS.map((name) => annotations?.[name]),
  ];
}

/** The scripts are most of a small job's Secret and the same in each, so they are encoded once and never hashed. */
const ENCODED_SCRIPTS = new Map(Object.values(SCRIPTS).map((text) => [text, Buffer.from(text).toString('base64')]));
const SCRIPT_DATA = new Map(Object.entries(SCRIPTS).map(([name, text]) => [name, ENCODED_SCRIPTS.get(text)]));

/** Files as a Secret's `data`. */
export function encoded(files: Files): Record<string, string> {
  const encode = (name: string, text: string): string =>
    (SCRIPT_DATA.has(name) && ENCODED_SCRIPTS.get(text)) || Buffer.from(text).toString('base64');
  return Object.fromEntries(Object.entries(files).map(([name, text]) => [name, encode(name, text)]));
}

export function secretDigest(metadata: V1ObjectMeta, data: Record<string, string>): string {
  const entries = Object.entries(data).map(([name, text]): [string, string] => [
    name,
    SCRIPT_DATA.get(name) === text ? '(our script)' : text,
  ]);
  return digestOf({ ...Object.fromEntries(entries), '': JSON.stringify(ownMetadata(metadata)) });
}

export function objectDigest(
  type: OwnedType,
  { metadata, spec = {} }: { metadata?: V1ObjectMeta; spec?: object },
): string {
  // The API server fills in much of a Service, and nothing of a NetworkPolicy.
  const { selector, publishNotReadyAddresses } = spec as V1ServiceSpec;
  const own = type === 'Service' ? { selector, publishNotReadyAddresses } : spec;
  return digestOf({ '': JSON.stringify([ownMetadata(metadata), own], inOrder) });
}

function inOrder(_name: string, value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}
