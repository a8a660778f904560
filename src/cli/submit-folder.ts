import { existsSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { staysInside } from '../agent/copy/pieces.js';
import { inline, someOf } from '../inspect/problem.js';
import { ignoredUnder } from '../remote/copy/gitignore.js';
import { bytesIn, walk, type Entry, type Filter } from '../remote/copy/tree.js';
import { UsageError } from './errors.js';
import { counted, note, sizeOf } from './progress.js';

const MOST_BYTES = 1e9;
const MOST_ENTRIES = 100_000;

export interface Destination {
  name: string;
  download?: string;
  /** The job's other volumes inside the upload's directory, by their paths from there. */
  volumes: string[];
}

/** What `--upload` sends. It says how much that is, and what it leaves out. */
export function readFolder(top: string, job: Destination): Entry[] {
  if (!statSync(top, { throwIfNoEntry: false })?.isDirectory())
    throw new UsageError(`--upload needs a directory, and ${top} is none`);
  const leftOut: string[] = [];
  const isIgnored = ignoredUnder(top);
  const leavesOut: Filter = (name, isDirectory) => {
    const isLeftOut =
      isIgnored(name, isDirectory) || job.volumes.includes(name) || (isDirectory && isResult(top, name, job));
    if (isLeftOut) leftOut.push(name);
    return isLeftOut;
  };
  const entries = withinLimits(
    top,
    walk(top, (file) => leftOut.push(file), leavesOut),
  );
  const files = entries.filter(({ type }) => type !== 'directory');
  const rest = leftOut.length > 0 ? `, without ${someOf(leftOut.map(inline))}` : '';
  note(`the upload is ${sizeOf(bytesIn(files))} in ${counted(files.length, 'file')}${rest}`);
  const strays = files.filter(({ name, linkname }) => linkname && !staysInside(name, linkname));
  if (strays.length > 0)
    note(`these links lead out of it, and go as links: ${someOf(strays.map(({ name }) => inline(name)))}`);
  return entries;
}

/**
 * What an earlier job fetched would come back inside each host's new results. Another job's are told from a folder such
 * as checkpoint-500 by a host 0, and are never looked for among the user's inputs.
 */
function isResult(top: string, path: string, { name, download }: Destination): boolean {
  const directory = dirname(resolve(top, path));
  const job = /^([a-z0-9-]+)-\d+$/.exec(basename(path))?.[1];
  if (job === undefined || download === undefined || directory !== resolve(download)) return false;
  return job === name || (directory !== resolve(top) && existsSync(join(directory, `${job}-0`)));
}

/** Stops at the limit, since the directory may be a whole disk. */
function withinLimits(top: string, all: Iterable<Entry>): Entry[] {
  const entries: Entry[] = [];
  let bytes = 0;
  for (const entry of all) {
    entries.push(entry);
    bytes += entry.size;
    if (bytes <= MOST_BYTES && entries.length <= MOST_ENTRIES) continue;
    const limit = bytes > MOST_BYTES ? sizeOf(MOST_BYTES) : `${MOST_ENTRIES.toLocaleString('en')} files`;
    throw new UsageError(
      `${top} is over the upload's limit of ${limit}, which it passes at ${inline(entry.name)}; name data in .gitignore, and keep it on a volume (--volume CLAIM:PATH)`,
    );
  }
  return entries;
}
