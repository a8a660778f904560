// Digests of all that jobssh sets in an object, so that a plan can be compared with a cache that keeps no content.
import type { V1ObjectMeta } from '@kubernetes/client-node';
import { digestOf, type Files } from '../plan/keys.js';
import type { PlannedObject } from '../plan/needs.js';
import { MANAGED_BY } from '../plan/owned.js';
import { SECRET_ANNOTATIONS } from '../plan/secrets.js';

export const OWN_ANNOTATIONS: string[] = Object.values(SECRET_ANNOTATIONS);

function ownMetadata({ labels, annotations }: V1ObjectMeta = {}): unknown[] {
  return [
    ...Object.keys(MANAGED_BY).map((name) => labels?.[name]),
    ...OWN_ANNOTATIONS.map((name) => annotations?.[name]),
  ];
}

export function secretDigest(metadata: V1ObjectMeta, files: Files): string {
  return digestOf({ ...files, '': JSON.stringify(ownMetadata(metadata)) });
}

export function objectDigest({ metadata, spec }: PlannedObject): string {
  return digestOf({ '': JSON.stringify([ownMetadata(metadata), spec?.selector, spec?.publishNotReadyAddresses]) });
}
