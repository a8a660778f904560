import { countReplicas, type Job } from '../jobs/job.js';
import { SLACK_MS, withCause, type Account } from './causes.js';
import type { Ending } from './endings.js';
import type { Facts } from './gather.js';
import { endingsOf } from './job-endings.js';
import { leaderHost } from './leader.js';
import { latestRecords, type RunRecord } from './records.js';

export type Attempt = Account & { attempt: number };

const MOST_ATTEMPTS = 100;

/** The starts of the job's command that have ended: those that `run` has noted, and each other end of a leader. */
export function attemptsOf(job: Job, facts: Facts): Attempt[] {
  const { failure, restarts = 0 } = facts.kind.outcome(facts.object);
  const endings = endingsOf(job, facts);
  const leader = leaderHost(job);
  const records = latestRecords(facts.records ?? []);
  const unrecorded = endings.filter(
    (ending) => ending.host === leader && !records.some((each) => tellsOf(each, ending)),
  );
  const known = [...records, ...unrecorded.map(asAccount)].sort((a, b) => (a.ended ?? 0) - (b.ended ?? 0));
  if (failure && known.length === 0) known.push({ cause: 'unknown' });

  const unused = new Set(endings.filter(({ cause }) => cause !== 'done'));
  const isAlone = countReplicas(job) === 1 && job.tasks.length === 1;
  const accounts = known.map((each, index) => {
    const began = each.began && Math.max(each.began, known[index - 1]?.ended ?? 0);
    const account = withCause(job, facts, { ...each, began }, unused, index === known.length - 1);
    return isAlone && account.cause === 'failed' ? { ...account, host: leader } : account;
  });
  // An operator gives up because of the attempt before, while the leader is waiting to start the next.
  if (failure && accounts.length > 1 && accounts.at(-1)?.cause === 'removed') accounts.pop();
  const forgotten = Math.max(0, restarts + (failure ? 1 : 0) - accounts.length);
  return numbered(accounts, restarts > 0 ? forgotten : 0);
}

/** Whether the record is of the attempt with which that leader ended. */
function tellsOf({ began = 0, ended, host, cause, next }: RunRecord, ending: Ending): boolean {
  const isLast = ['exit', 'held'].includes(next) || (host === ending.host && ['lost', 'stopped'].includes(cause));
  return isLast && ended >= (ending.began ?? 0) && began <= ending.at + SLACK_MS;
}

/** A leader's exit status does not tell on which host the trouble began. */
function asAccount({ host, began, at: ended, cause, status, restarts: attempt }: Ending): Account {
  const isOwnEnd = cause === 'done' || cause === 'failed';
  return { attempt, began, ended, next: 'exit', ...(isOwnEnd ? { cause, status } : { cause: 'stopped', host }) };
}

/** The numbers that are known hold while they go up, and those that they skip are attempts whose record is gone. */
function numbered(accounts: Account[], first: number): Attempt[] {
  const all: Attempt[] = [];
  const skipTo = (attempt: number): void => {
    for (let gone = Math.max((all.at(-1)?.attempt ?? -1) + 1, attempt - MOST_ATTEMPTS); gone < attempt; gone++)
      all.push({ attempt: gone, cause: 'unknown' });
  };
  skipTo(first);
  for (const account of accounts) {
    skipTo(account.attempt ?? 0);
    all.push({ ...account, attempt: Math.max(account.attempt ?? 0, (all.at(-1)?.attempt ?? -1) + 1) });
  }
  return all.slice(-MOST_ATTEMPTS);
}
