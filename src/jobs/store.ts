// A Job with an upload or a download has a store beside it, which `submit` makes with the user's rights.
import * as z from 'zod/mini';
import type { JobObject, TaskSpec } from './kind.js';
import { STORE_ANNOTATION } from './labels.js';

/** The variables by which a Job says that it needs a store, and `run` what to copy. */
export const COPY_VARIABLES = { upload: 'JOBSSH_UPLOAD', download: 'JOBSSH_DOWNLOAD' };

const storeImage = z.object({ image: z.string(), imagePullPolicy: z.optional(z.string()) });
export type StoreImage = z.infer<typeof storeImage>;

export function needsStore(tasks: TaskSpec[]): boolean {
  const variables = tasks.flatMap(({ template }) => template.spec.containers.flatMap(({ env }) => env ?? []));
  return variables.some(({ name, value }) => value && Object.values(COPY_VARIABLES).includes(name));
}

/** Undefined for a Job with no copies, and for one that 0.3.0 admitted. */
export function storeImageOf({ metadata }: JobObject): StoreImage | undefined {
  try {
    return storeImage.parse(JSON.parse(metadata?.annotations?.[STORE_ANNOTATION] ?? ''));
  } catch {
    return undefined;
  }
}

/** The name of the store's Job and of its claim. The UID keeps it apart from that of an earlier job of this name. */
export function storeNameOf({ name, uid }: { name: string; uid: string }): string {
  return `${name.slice(0, 42).replace(/[.-]+$/, '')}-store-${uid.slice(0, 8)}`;
}
