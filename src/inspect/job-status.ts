import type { V1Pod } from '@kubernetes/client-node';
import { CARRIERS, ON_TEMPLATE, carrierProblem } from '../jobs/carriers.js';
import { countHosts, listHosts } from '../jobs/hosts.js';
import { readJob, type Job } from '../jobs/job.js';
import type { JobObject } from '../jobs/kind.js';
import { ID_LABEL } from '../jobs/labels.js';
import { Refusal } from '../jobs/refusal.js';
import { isEnabled } from '../jobs/settings.js';
import { isChild, isServed, templateAt } from '../plan/admit-job.js';
import { replicaSecretName, restartCommand, secretNameOf } from '../plan/owned.js';
import { SECRET_ANNOTATIONS } from '../plan/secrets.js';
import { LIVE_DIR } from '../ssh/paths.js';
import { isAnnotated } from './find.js';
import type { Facts } from './gather.js';

export interface Problem {
  problem: string;
  fix: string;
}

/** The output of `status -o json`. */
export interface JobStatus {
  kind: string;
  namespace: string;
  name: string;
  created?: string;
  state: 'Ready' | 'Finished' | 'Problem';
  secret?: {
    name: string;
    exists?: boolean;
    created?: string;
    keyType?: string;
    hostKeyFingerprint?: string;
    authorityFingerprint?: string;
  };
  /** One for the job, or one for each replica. */
  keys: { holder: string; fingerprint: string; expires?: string }[];
  port?: number | 'auto';
  tasks: { name: string; replicas: number; hosts: string[] }[];
  pods?: { name: string; phase: string; mounted: boolean }[];
  events: { time?: string; type?: string; reason?: string; message?: string }[];
  problems: Problem[];
}

const RECREATE = 'delete the job and create it again';
const CONTROLLER = 'run "jobssh doctor" to check the controller, and see the job\'s Events';

export function containerWithKeys(pod: V1Pod, containers = pod.spec?.containers): string | undefined {
  return containers?.find(({ volumeMounts }) => volumeMounts?.some(({ mountPath }) => mountPath === LIVE_DIR))?.name;
}

/** The job, or why jobssh does nothing for it. */
export function jobOf({ kind, object, parent }: Facts): Job | Problem {
  try {
    const [owner] = object.metadata?.ownerReferences ?? [];
    if (isChild(kind, object))
      return { problem: `it is a part of ${owner?.kind} ${owner?.name}`, fix: 'ask about the job that it belongs to' };
    if (!isEnabled(object.metadata?.annotations)) {
      const carrier = CARRIERS.find((each) => each.kind === parent?.kind);
      if (carrier && isAnnotated(parent)) return { problem: carrierProblem(carrier), fix: carrier.fix };
      if (kind.read(object, '').tasks.some(({ path }) => isAnnotated(templateAt(object, path) as JobObject)))
        return ON_TEMPLATE;
      return {
        problem: 'jobssh is not enabled for it',
        fix: 'add the annotation jobssh.dev/enabled: "true" when you create the job',
      };
    }
    const { job } = readJob(kind, object);
    if (isServed(kind, object) || job.phase === 'finished') return job;
    const problem =
      'it is annotated, but jobssh never admitted it: jobssh was down, or does not serve this kind or namespace';
    return { problem, fix: `run "jobssh doctor", then ${RECREATE}` };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return toProblem(error.message);
  }
}

/** A refusal or a warning is a cause, a semicolon and a fix. */
export function toProblem(sentence: string): Problem {
  const [problem = '', ...fix] = sentence.split('; ');
  return { problem, fix: fix.join('; ') || 'correct it' };
}

export function statusOf(facts: Facts, now: Date): JobStatus {
  const { namespace = '', name = '', creationTimestamp: created } = facts.object.metadata ?? {};
  const events = (facts.events ?? [])
    .filter(({ source, reason }) => source?.component === 'jobssh' || reason === 'FailedCreate')
    .map(({ lastTimestamp: time, type, reason, message }) => ({ time, type, reason, message }))
    .sort((a, b) => (a.time ?? '').localeCompare(b.time ?? ''))
    .slice(-10);
  const pods = facts.pods
    ?.map((pod) => ({
      name: pod.metadata?.name ?? '',
      phase: pod.metadata?.deletionTimestamp ? 'Terminating' : (pod.status?.phase ?? 'Pending'),
      mounted:
        containerWithKeys(pod, [...(pod.spec?.containers ?? []), ...(pod.spec?.initContainers ?? [])]) !== undefined,
    }))
    .sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }));
  const base = { kind: facts.kind.id, namespace, name, created };
  const job = jobOf(facts);
  if ('problem' in job) return { ...base, state: 'Problem', keys: [], tasks: [], pods, events, problems: [job] };

  const tasks = job.tasks.map((task) => ({
    name: task.name,
    replicas: countHosts(task.hosts),
    hosts: listHosts(task.hosts),
  }));
  const secrets = new Map(facts.secrets?.map(({ metadata }) => [metadata?.name, metadata]));
  const main = secrets.get(secretNameOf(job));
  const holders = job.settings.keyScope === 'replica' ? tasks.flatMap(({ hosts }) => hosts) : [name];
  const keys = holders.flatMap((holder) => {
    const own =
      job.settings.keyScope === 'replica'
        ? secrets.get(replicaSecretName(holder, main?.labels?.[ID_LABEL] ?? ''))
        : main;
    const fingerprint = own?.annotations?.[SECRET_ANNOTATIONS.key];
    return fingerprint ? [{ holder, fingerprint, expires: own.annotations?.[SECRET_ANNOTATIONS.expires] }] : [];
  });
  const secret = {
    name: secretNameOf(job),
    exists: facts.secrets && main !== undefined,
    created: main?.creationTimestamp,
    keyType: main?.annotations?.[SECRET_ANNOTATIONS.keyType],
    hostKeyFingerprint: main?.annotations?.[SECRET_ANNOTATIONS.hostKey],
    authorityFingerprint: main?.annotations?.[SECRET_ANNOTATIONS.authority],
  };
  const problems =
    job.phase === 'finished'
      ? []
      : [
          ...keyProblems(secret, keys, holders.length, now),
          ...podProblems(job, facts.pods ?? [], pods ?? []),
          ...staleKeyProblems(job, facts),
          ...serviceProblems(facts),
        ];
  const state = problems.length > 0 ? 'Problem' : job.phase === 'finished' ? 'Finished' : 'Ready';
  return { ...base, state, secret, keys, port: job.settings.port, tasks, pods, events, problems };
}

function keyProblems(
  secret: NonNullable<JobStatus['secret']>,
  keys: JobStatus['keys'],
  wanted: number,
  now: Date,
): Problem[] {
  if (secret.exists === false) return [{ problem: `the Secret ${secret.name} is missing`, fix: CONTROLLER }];
  const expired = keys.filter(({ expires }) => expires && new Date(expires) <= now);
  return [
    ...(secret.exists && keys.length < wanted
      ? [{ problem: `${wanted - keys.length} of ${wanted} keys are missing`, fix: CONTROLLER }]
      : []),
    ...expired.map(({ holder, expires }) => ({
      problem: `the certificate of ${holder} expired at ${expires}`,
      fix: CONTROLLER,
    })),
  ];
}

/** A pod keeps the keys that it started with, so one that started before they were lost and made anew has the old ones. */
function staleKeyProblems(job: Job, { pods = [], losses = [] }: Facts): Problem[] {
  const lostAt = Math.max(...losses.map(({ lastTimestamp }) => Date.parse(lastTimestamp ?? '')));
  const stale = pods.filter(({ status }) =>
    status?.containerStatuses?.some(({ state }) => Date.parse(String(state?.running?.startedAt)) < lostAt),
  );
  if (stale.length === 0) return [];
  return [
    {
      problem: `the job's keys were lost and made anew, and ${stale.length} of its pods still ${stale.length === 1 ? 'holds' : 'hold'} the old ones`,
      fix: `restart the pods: ${restartCommand(job, stale[0]?.metadata?.labels?.[ID_LABEL] ?? job.uid)}`,
    },
  ];
}

function serviceProblems({ missingServices = [] }: Facts): Problem[] {
  return missingServices.map((name) => ({
    problem: `the Service ${name}, under which the pods have their names, does not exist`,
    fix: "create it, with clusterIP: None and a selector for the job's pods",
  }));
}

/** The pod webhook labels each pod that it sees, also one whose task has no container that should get keys. */
function podProblems(job: Job, objects: V1Pod[], pods: NonNullable<JobStatus['pods']>): Problem[] {
  const missed = new Set(
    objects.filter(({ metadata }) => !metadata?.labels?.[ID_LABEL]).map(({ metadata }) => metadata?.name),
  );
  return pods
    .filter(({ name, phase }) => missed.has(name) && ['Pending', 'Running'].includes(phase))
    .map(({ name }) => ({
      problem: `pod ${name} has no keys: it was made without jobssh's webhook, as when that fails open`,
      fix: `have it made again: kubectl delete pod -n ${job.namespace} ${name}`,
    }));
}
