import type { V1Pod } from '@kubernetes/client-node';
import { STATE_DIR } from '../ssh/paths.js';

/** What the leader's `run` noted of one attempt. Times are in milliseconds. */
export interface RunRecord {
  attempt: number;
  began?: number;
  ended: number;
  status?: number;
  cause: 'failed' | 'memory' | 'stopped' | 'lost' | 'stalled' | 'unready' | 'upload' | 'done';
  host?: string;
  next: 'again' | 'retry' | 'held' | 'exit';
  until?: number;
}

/** Where each pod under `run` keeps the job's records. */
export const RECORDS_FILE = `${STATE_DIR}/attempts`;

const RECORD = new RegExp(
  '^attempt=(\\d{1,6}) began=(\\d{1,11}|-) ended=(\\d{1,11}) status=(\\d{1,3}|-) ' +
    'cause=(failed|memory|stopped|lost|stalled|unready|upload|done) host=([a-z0-9-]{1,63}) ' +
    'next=(again|retry|held|exit)(?: until=(\\d{1,11}))?\\r?$',
);

/** The job can write that file too, so a line counts only if it has exactly a record's form. */
export function recordsIn(lines: string[]): RunRecord[] {
  return lines.flatMap((line) => {
    const [, attempt, began, ended, status, cause, host, next, until] = RECORD.exec(line) ?? [];
    if (!attempt) return [];
    return {
      attempt: Number(attempt),
      began: Number(began) * 1000 || undefined,
      ended: Number(ended) * 1000,
      status: status === '-' ? undefined : Number(status),
      cause: cause as RunRecord['cause'],
      host: host === '-' ? undefined : host,
      next: next as RunRecord['next'],
      until: Number(until) * 1000 || undefined,
    };
  });
}

/**
 * The records in a pod's log or termination message. Only `run`'s own carry the start of the pod's UID, so a log of
 * another job that the command prints is not taken for them. One can follow a line that the command left unfinished.
 */
export function recordsSaidBy({ metadata }: V1Pod, text: string): RunRecord[] {
  const mark = `jobssh run: record ${metadata?.uid?.slice(0, 8)} `;
  return recordsIn(text.split('\n').flatMap((line) => line.split(mark).slice(1)));
}

/** The last word on each attempt, in order. Pods that were all made anew count from 0 again. */
export function latestRecords(records: RunRecord[]): RunRecord[] {
  const latest: RunRecord[] = [];
  // A hold ends with a record that differs only in what comes next.
  const inOrder = records.toSorted(
    (a, b) => a.ended - b.ended || a.attempt - b.attempt || Number(b.next === 'held') - Number(a.next === 'held'),
  );
  for (const record of inOrder) {
    const index = latest.findIndex(
      ({ attempt, began, ended }) =>
        attempt === record.attempt && (began === record.began || (record.began ?? record.ended) < ended),
    );
    latest[index < 0 ? latest.length : index] = record;
  }
  return latest;
}
