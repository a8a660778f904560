import type { V1Pod } from '@kubernetes/client-node';
import { countHosts, listHosts } from '../jobs/hosts.js';
import type { Job } from '../jobs/job.js';
import { failureOf } from '../jobs/outcome.js';
import type { Facts } from './gather.js';
import { hostFaults, hostProblems } from './host-problems.js';
import { keysOf, type JobKeys } from './job-keys.js';
import { reasonIn, unscheduled } from './pod-fault.js';
import { containersIn, hasKeys, isLive, nameOfPod, statusesIn } from './pods.js';
import { byName, inline, type Problem } from './problem.js';
import { rosterOf } from './roster.js';
import { servedJob } from './served-job.js';
import { setupProblems } from './setup-problems.js';

/** The output of `status -o json`. */
export interface JobStatus {
  kind: string;
  namespace: string;
  name: string;
  created?: string;
  state: 'Ready' | 'Finished' | 'Failed' | 'Problem';
  secret?: JobKeys['secret'];
  keys: JobKeys['keys'];
  port?: number | 'auto';
  tasks: { name: string; replicas: number; hosts: string[] }[];
  /** `reason` is why a live pod does not run, such as Unschedulable or CrashLoopBackOff. */
  pods?: { name: string; phase: string; reason?: string; mounted: boolean }[];
  events: { time?: string; type?: string; reason?: string; message?: string }[];
  problems: Problem[];
}

export function statusOf(facts: Facts, now: Date): JobStatus {
  const { namespace = '', name = '', creationTimestamp: created } = facts.object.metadata ?? {};
  const base = { kind: facts.kind.id, namespace, name, created };
  const pods = facts.pods?.map(podRow).sort((a, b) => byName(a.name, b.name));
  const events = latestEvents(facts);
  const job = servedJob(facts);
  if ('problem' in job) return { ...base, state: 'Problem', keys: [], tasks: [], pods, events, problems: [job] };

  const tasks = job.tasks.map(({ name, hosts }) => ({ name, replicas: countHosts(hosts), hosts: listHosts(hosts) }));
  const jobKeys = keysOf(job, facts);
  const { state, problems } = verdict(job, facts, jobKeys, now);
  const { secret, keys } = jobKeys;
  return { ...base, state, secret, keys, port: job.settings.port, tasks, pods, events, problems };
}

function verdict(job: Job, facts: Facts, keys: JobKeys, now: Date): Pick<JobStatus, 'state' | 'problems'> {
  const failure = jobFailure(job, facts);
  if (failure) return { state: 'Failed', problems: [failure] };
  if (job.phase === 'finished') return { state: 'Finished', problems: [] };
  const members = facts.pods ? rosterOf(job, facts.pods) : [];
  const problems = setupProblems(job, facts, keys, now).concat(hostProblems(hostFaults(job, facts, members, now)));
  return { state: problems.length > 0 ? 'Problem' : 'Ready', problems };
}

export function jobFailure({ namespace, kind, name }: Job, { object, pods = [] }: Facts): Problem | undefined {
  const failure = failureOf(object);
  if (failure === undefined) return undefined;
  // The pods that the failure itself ended are deleted, so the newest that stays is the likely cause.
  const [culprit] = pods
    .filter(({ metadata, status }) => status?.phase === 'Failed' && !metadata?.deletionTimestamp)
    .sort((a, b) => String(b.metadata?.creationTimestamp).localeCompare(String(a.metadata?.creationTimestamp)));
  const status =
    culprit &&
    statusesIn(culprit)
      .map(({ state }) => state?.terminated?.exitCode)
      .find(Boolean);
  const exit = status ? `, and pod ${nameOfPod(culprit)} exited with ${status}` : '';
  const look = culprit
    ? `logs -n ${namespace} pod/${nameOfPod(culprit)}`
    : `describe -n ${namespace} ${kind.plural}.${kind.group}/${name}`;
  return { problem: `the job has failed (${inline(failure)})${exit}`, fix: `see kubectl ${look}` };
}

function podRow(pod: V1Pod): NonNullable<JobStatus['pods']>[number] {
  return {
    name: nameOfPod(pod),
    phase: pod.metadata?.deletionTimestamp ? 'Terminating' : (pod.status?.phase ?? 'Pending'),
    reason: isLive(pod) ? (unscheduled(pod)?.reason ?? statusesIn(pod).map(reasonIn).find(Boolean)) : undefined,
    mounted: containersIn(pod).some(hasKeys),
  };
}

function latestEvents({ events = [] }: Facts): JobStatus['events'] {
  return events
    .filter(({ source, reason }) => source?.component === 'jobssh' || reason === 'FailedCreate')
    .map(({ lastTimestamp: time, type, reason, message }) => ({ time, type, reason, message }))
    .sort((a, b) => (a.time ?? '').localeCompare(b.time ?? ''))
    .slice(-10);
}
