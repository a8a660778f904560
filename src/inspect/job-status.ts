import type { V1Pod } from '@kubernetes/client-node';
import { isAnnotated } from '../jobs/annotated.js';
import { NON_JOB_KINDS, nonJobProblem } from '../jobs/non-job-kinds.js';
import { countHosts, listHosts } from '../jobs/hosts.js';
import { readJob, type Job } from '../jobs/job.js';
import { ID_LABEL } from '../jobs/labels.js';
import { Refusal } from '../jobs/refusal.js';
import { isEnabled } from '../jobs/settings.js';
import { isChild, isServed } from '../plan/admit-job.js';
import { replicaSecretName, secretNameOf } from '../plan/owned.js';
import { SECRET_ANNOTATIONS } from '../plan/secrets.js';
import { LIVE_DIR } from '../ssh/paths.js';
import type { Facts } from './gather.js';
import { misplacedIn } from './misplaced.js';
import { isLive, problemsOf, toProblem, type Problem } from './problems.js';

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
  /** `reason` is why a container of a live pod does not run, such as CrashLoopBackOff. */
  pods?: { name: string; phase: string; reason?: string; mounted: boolean }[];
  events: { time?: string; type?: string; reason?: string; message?: string }[];
  problems: Problem[];
}

const NOT_ENABLED = {
  problem: 'jobssh is not enabled for it',
  fix: 'add the annotation jobssh.dev/enabled: "true" when you create the job',
};
const RECREATE = 'delete the job and create it again';

export function containerWithKeys(pod: V1Pod, containers = pod.spec?.containers): string | undefined {
  return containers?.find(({ volumeMounts }) => volumeMounts?.some(({ mountPath }) => mountPath === LIVE_DIR))?.name;
}

function reasonOf({ status }: V1Pod): string | undefined {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])]
    .map(({ state }) => state?.waiting?.reason ?? (state?.terminated?.exitCode ? state.terminated.reason : undefined))
    .find((reason) => reason !== undefined);
}

/** The job, or why jobssh does nothing for it. */
export function jobOf({ kind, object, parent }: Facts): Job | Problem {
  try {
    const [owner] = object.metadata?.ownerReferences ?? [];
    if (isChild(kind, object))
      return { problem: `it is a part of ${owner?.kind} ${owner?.name}`, fix: 'ask about the job that it belongs to' };
    if (!isEnabled(object.metadata?.annotations)) {
      const nonJobKind = NON_JOB_KINDS.find((each) => each.kind === parent?.kind);
      if (nonJobKind && isAnnotated(parent)) return { problem: nonJobProblem(nonJobKind), fix: nonJobKind.fix };
      return misplacedIn(kind, object) ?? NOT_ENABLED;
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
      reason: isLive(pod) ? reasonOf(pod) : undefined,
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
    job.phase === 'finished' ? [] : problemsOf(job, facts, { secret, keys, wanted: holders.length }, now);
  const state = problems.length > 0 ? 'Problem' : job.phase === 'finished' ? 'Finished' : 'Ready';
  return { ...base, state, secret, keys, port: job.settings.port, tasks, pods, events, problems };
}
