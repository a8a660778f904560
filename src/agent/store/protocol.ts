// What the store, the job's pods and the command line say to each other, as messages of frames.ts. docs/store.md tells how
// it is used. The command line imports this file, so it needs no engine.
import type { History } from '../records.js';

/** The store's name in the job's ssh config and in its Service. */
export const STORE_HOST = 'jobssh-store';
export const STORE_PORT = 2222;
export const STORE_USER = 'store';

/** In the store's pod. With `serve` it is the container's command, and with `client` it answers the command line. */
export const STORE_PROGRAM = ['/toolkit/engine', '/app/built/store.js'];
export const STORE_PATHS = { data: '/store', keys: '/keys' };

/** How long pods stay with results that they cannot hand over. */
export const STAY_MS = 24 * 3_600_000;

/** Two nodes' clocks may differ by this. */
export const CLOCK_SLACK_MS = 500;

/**
 * A command that is started again may skip a step whose results it finds on other hosts. These tell whether it can have
 * done so for a host that had lost its own. They are milliseconds since 1970.
 */
export interface Ages {
  /** The last start of the command at which this host lacked files that an earlier pod had made. */
  gapAt?: number;
  /** When the oldest of its results that the job has made was last written. */
  oldestAt?: number;
}

/** One host's copy of the download's path. */
export interface Copy extends Ages {
  /** How often the command had been started when it was made. The copies of one stop have the same number. */
  stop: number;
  /** The `run` that made it. */
  instance: string;
  /** It was made after the command's end, and not because the pod was told to stop. */
  isFinal: boolean;
  /** The host had nothing at the path. */
  isAbsent: boolean;
  /** An earlier pod of this host took part in the last start, and left no copy. */
  isPartial: boolean;
  /** Where the path led, if that was through a link. */
  realPath?: string;
}

/** What the store has of one host's results. A host that has handed nothing over has none of these. */
export interface StoredResults extends Ages {
  host: string;
  size: number;
  isAbsent: boolean;
  /** False if some may have gone with a pod. What there is can still be fetched. */
  isWhole: boolean;
}

/** After `put-upload` or `put-copy`, and the answer `ready`. The store keeps nothing unless `end` comes. */
export type Transfer = { type: 'bytes'; payload: Uint8Array } | { type: 'end'; digest?: string };

/** From the command line. A session takes any number of these, each after the last one's answer, until its input ends. */
export type ClientRequest =
  /** Answered by `contents`. */
  | { type: 'describe' }
  /** Answered by `ready`, and after the transfer by `stored`. `size` is that of the archive, roughly. */
  | { type: 'put-upload'; size: number }
  /** These are answered by `stream`. */
  | { type: 'get-results'; host: string }
  | { type: 'get-log' };

/** From a pod, likewise. */
export type HostRequest =
  /** Answered by `opened`. From now on only this instance may put the host's copies. */
  | { type: 'open'; host: string; instance: string; needsUpload: boolean; leads: boolean }
  | { type: 'get-upload' }
  | { type: 'get-copy'; host: string; stop: number }
  /** `hosts` is how many copies a whole stop has. */
  | { type: 'put-copy'; host: string; copy: Copy; size: number; hosts: number }
  /** The rest are the leader's. This is answered by `logged`, and so is each `log`. A leader's log is one part or more. */
  | { type: 'open-log'; host: string; instance: string; part: number }
  | { type: 'log'; offset: number; payload: Uint8Array }
  /** These have no answer, and count only from the pod that holds the name. `left` says that the leader is exiting by its own decision. */
  | { type: 'history'; history: History }
  | { type: 'left'; hasSucceeded: boolean };

export interface Contents {
  type: 'contents';
  /** The digest that came with the upload, once that is whole. */
  upload?: string;
  /** As the last leader has told it. `starts` is 0 if the command has never run, or the store has lost its disk. */
  history: History;
  results: StoredResults[];
}

export interface Opened {
  type: 'opened';
  history: History;
  /** The host's copies, the newest first. */
  copies: Copy[];
  /** The newest has all that this host's pods have made. */
  isCurrent: boolean;
}

/** It can answer any request, also in the midst of a transfer, and ends the session. */
export interface Refused {
  type: 'refused';
  /** Only `busy` and `no upload` pass by themselves. */
  reason: 'busy' | 'no upload' | 'no room' | 'superseded' | 'failed';
  text: string;
}

export type Answer =
  | Contents
  | Opened
  | Refused
  | { type: 'ready' }
  | { type: 'stored' }
  /** That many bytes follow, with no frame: the log, or an archive as copy/pieces.ts has it. */
  | { type: 'stream'; size: number }
  /** `isServing` answers a piece with no bytes, and says that hosts are getting or putting files. */
  | { type: 'logged'; size: number; isServing?: boolean };

/**
 * The command line's way to results that are still in the pods, by exec in the container of `run`:
 *   results wait SECONDS   prints `Waiting` as soon as this pod's results wait, or in the leader's any pod's; else nothing
 *   results send           prints `Offer`, and then the archive unless `isAbsent`; nothing if the command has not ended
 *   results log            in the leader's pod, prints `stream` with the end of the log that the store lacks, and keeps
 *                          the leader from sending more there until the input ends
 *   results release        tells `run` that they have been fetched, so that the pod may end
 */
export const RESULTS_PROGRAM = '/etc/jobssh/results';

export interface Waiting {
  type: 'waiting';
  /** Milliseconds since 1970. */
  until: number;
  /** Why the store does not have them, in words. */
  why: string;
}

export interface Offer extends Ages, Pick<Copy, 'stop' | 'isAbsent' | 'isPartial'> {
  type: 'offer';
}
