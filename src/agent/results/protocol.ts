// `run` moves files through a child, /etc/jobssh/results, so that a copy neither holds up its loop nor takes its memory.
import type { History } from '../records.js';
import type { Origin, Restored } from '../protocol.js';
import type { Waiting } from '../store/protocol.js';

export interface FetchTask {
  type: 'fetch';
  /** The pod has its files from an earlier `run`. */
  hasFiles: boolean;
  /** In place of what it has fetched before, it is to have this stop's copy, or none. */
  instead?: { stop?: number };
}

export interface SaveTask {
  type: 'save';
  origin: Origin;
  isFinal: boolean;
}

export interface Fetched {
  type: 'fetched';
  history: History;
  /** Unset if the download's path has outlived the last pod, or there is no download. */
  restored?: Restored;
  isCurrent: boolean;
}

/** The child tries again until it is killed. */
export interface Trouble {
  type: 'trouble';
  text: string;
  /** It will not pass by itself, as a lack of room does not. */
  willLast?: boolean;
}

/** All but a trouble are the child's last word. A copy is `needless` if another pod has become its host. */
export type News = Fetched | Trouble | { type: 'stored' | 'needless' } | { type: 'failed'; text: string };

/** In `run`'s state directory, from the command's end on. */
export interface Handover {
  origin: Origin;
  path: string;
  waiting?: Waiting;
}
