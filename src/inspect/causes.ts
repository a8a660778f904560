import type { V1Pod } from '@kubernetes/client-node';
import type { Job } from '../jobs/job.js';
import { memoryLimitOf, type Ending } from './endings.js';
import type { Facts } from './gather.js';
import { someOf } from './problem.js';
import type { RunRecord } from './records.js';
import { rosterOf } from './roster.js';

/** How one start of a job's command ended. Times are in milliseconds. */
export interface Account extends Partial<Omit<RunRecord, 'cause'>>, Pick<Ending, 'detail' | 'memoryLimit'> {
  cause: RunRecord['cause'] | Ending['cause'] | 'suspended' | 'deadline' | 'unknown';
}

/** Records and Events have whole seconds, by the clocks of different machines. */
export const SLACK_MS = 2000;
/** These take a container away from outside, and never follow from another container's end. */
const BLOWS: Ending['cause'][] = ['memory', 'evicted', 'preempted', 'node-lost', 'unhealthy'];

/**
 * A pod knows only that it was told to stop, or that a peer was lost. Kubernetes knows why, for a while. Each ending
 * explains one attempt, and is then taken out of `unused`.
 */
export function withCause(job: Job, facts: Facts, account: Account, unused: Set<Ending>, isLast: boolean): Account {
  const { cause, host, began = 0, ended = Infinity } = account;
  const during = [...unused].filter((each) => each.at >= began - SLACK_MS && (each.began ?? 0) <= ended);
  const explainedBy = (ending: Ending | undefined): Account => {
    if (!ending) return account;
    unused.delete(ending);
    const { detail, memoryLimit, status } = ending;
    if (ending.cause !== 'failed') return { ...account, cause: ending.cause, host: ending.host, detail, memoryLimit };
    const told = cause === 'lost' ? cause : 'failed';
    return { ...account, cause: told, host: ending.host, detail: `its container exited with ${status}` };
  };
  if (cause === 'memory') return { ...account, memoryLimit: limitOf(job, facts, host) };
  if (cause === 'failed' && host === undefined)
    return explainedBy(firstOf(during.filter((each) => BLOWS.includes(each.cause) && each.at <= ended + SLACK_MS)));
  if (!['stopped', 'lost', 'unknown'].includes(cause)) return account;

  const own = during.find((each) => each.host === host);
  if (own && own.cause !== 'removed' && own.cause !== 'deleted') return explainedBy(own);
  // What is left may all be the operator's answer to something else.
  const ofJob = isLast ? causeInJob(facts) : undefined;
  if (ofJob) return { ...account, host: undefined, cause: ofJob };
  if (host && (!own || (cause === 'lost' && own.cause === 'deleted'))) return explainedBy(own);
  const before = during.filter((each) => each.cause !== 'removed' && each.at <= (own?.at ?? ended));
  const first = firstOf(before.filter((each) => BLOWS.includes(each.cause))) ?? firstOf(before);
  before.forEach((each) => unused.delete(each));
  return explainedBy(first ?? own);
}

/** Of several hosts that were hit in the same second, none is put before the others. */
function firstOf(endings: Ending[]): Ending | undefined {
  const [first, ...others] = endings.filter(({ at }) => at === endings[0]?.at);
  if (!first || others.length === 0) return first;
  if (others.some(({ cause }) => cause !== first.cause)) return undefined;
  const also = `the same holds for ${someOf(others.map(({ host }) => host))}`;
  return { ...first, detail: [first.detail, also].filter(Boolean).join('; ') };
}

/** Where the host's pod is gone, its template tells. */
function limitOf(job: Job, { object, pods = [] }: Facts, host: string | undefined): string | undefined {
  const member = rosterOf(job, pods).find((each) => each.host === host);
  const task = job.kind.read(object, job.name).tasks.find(({ name }) => name === member?.task.name);
  const pod = member?.pod ?? (task?.template as V1Pod | undefined);
  return pod && memoryLimitOf(pod);
}

function causeInJob({ kind, object }: Facts): Account['cause'] | undefined {
  const { failure, suspended } = kind.outcome(object);
  if (failure?.startsWith('DeadlineExceeded')) return 'deadline';
  return suspended ? 'suspended' : undefined;
}
