import type { KubeConfig, V1Pod } from '@kubernetes/client-node';
import { hostName } from '../jobs/hosts.js';
import type { Job } from '../jobs/job.js';
import { execIn, type ExecTarget } from '../kube/exec.js';
import { groupHostfile, jobHostfile } from '../plan/hostfile.js';
import { LIVE_DIR } from '../ssh/paths.js';
import { containerWithKeys } from './job-status.js';
import type { Problem } from './problems.js';

const CHECK = `${LIVE_DIR}/check`;
const SECONDS_PER_HOST = 15;

export interface LoginPlan {
  from: ExecTarget;
  /** Each peer, with its pod if that is running. */
  peers: Map<string, ExecTarget | undefined>;
}

function hostOf(job: Job, pod: V1Pod): string {
  const replica = job.kind.replicaOf(pod, job.tasks);
  return replica?.task.hosts && replica.numbers
    ? hostName(replica.task.hosts, replica.numbers)
    : (pod.status?.podIP ?? '');
}

function targetOf(job: Job, pod: V1Pod | undefined): ExecTarget | undefined {
  const running = pod?.spec?.containers.filter(({ name }) =>
    pod.status?.containerStatuses?.some((each) => each.name === name && each.state?.running),
  );
  const container = pod && !pod.metadata?.deletionTimestamp && containerWithKeys(pod, running ?? []);
  return container ? { namespace: job.namespace, pod: pod.metadata?.name ?? '', container } : undefined;
}

/** Logins go from a launcher if there is one, to the hosts of its hostfile. Undefined if no pod can run the check. */
export function planLogins(job: Job, pods: V1Pod[], wanted: string | undefined): LoginPlan | undefined {
  const hostsIn = (hostfile: string): string[] => hostfile.match(/^[^ :\n]+/gm) ?? [];
  const workers = new Set(hostsIn(jobHostfile(job)));
  const order = (pod: V1Pod): string => `${workers.has(hostOf(job, pod))} ${pod.metadata?.name}`;
  const source = pods
    .filter((pod) => targetOf(job, pod) && (wanted === undefined || pod.metadata?.name === wanted))
    .sort((a, b) => order(a).localeCompare(order(b), 'en', { numeric: true }))[0];
  const from = targetOf(job, source);
  if (!source || !from) return undefined;

  const replica = job.kind.replicaOf(source, job.tasks);
  const listed = job.groups
    ? hostsIn(groupHostfile(job, replica?.numbers?.[0] ?? 0, replica?.groupSize))
    : [...workers];
  const running = pods.filter(({ status }) => status?.phase === 'Running');
  const unnamed = running
    .filter((pod) => !job.kind.replicaOf(pod, job.tasks)?.task.hosts)
    .map((pod) => hostOf(job, pod));
  const done = new Set(pods.filter(({ status }) => status?.phase === 'Succeeded').map((pod) => hostOf(job, pod)));
  const all = [...listed, ...unnamed].filter((host) => !done.has(host));
  // A pod that starts its own ranks needs no sshd, so it is tried only if it is alone.
  const others = all.filter((host) => host !== hostOf(job, source));
  const byHost = new Map(running.map((pod) => [hostOf(job, pod), pod]));
  return {
    from,
    peers: new Map((others.length > 0 ? others : all).map((host) => [host, targetOf(job, byHost.get(host))])),
  };
}

/** Runs the in-pod check, `parallel` at a time. */
export async function tryLogins(
  config: KubeConfig,
  { from, peers }: LoginPlan,
  parallel: number,
  onProgress: (done: number) => void,
): Promise<Problem[]> {
  const pending = [...peers.keys()];
  // A large job gets several hosts a call, since each call opens a connection to the kubelet.
  const batchSize = Math.min(Math.ceil(pending.length / (parallel * 8)), 16);
  const problems = new Map<string, Problem>();
  let done = 0;
  const work = async (): Promise<void> => {
    for (let hosts = pending.splice(0, batchSize); hosts.length > 0; hosts = pending.splice(0, batchSize)) {
      const { output, failure } = await execIn(config, from, [CHECK, ...hosts], hosts.length * SECONDS_PER_HOST * 1000);
      const found = problemsIn(output, from.pod);
      if (failure && found.length === 0) {
        found.push({
          problem: `pod ${from.pod}: the check did not run: ${failure}`,
          fix: 'make sure that its image has /bin/sh, or choose another pod with --pod',
        });
      }
      for (const problem of found) problems.set(problem.problem, await explained(config, problem, peers));
      // What is wrong with the source pod is wrong for every peer.
      if (found.some(({ problem }) => problem.startsWith(`pod ${from.pod}:`))) pending.length = 0;
      onProgress((done += hosts.length));
    }
  };
  await Promise.all(Array.from({ length: parallel }, work));
  return [...problems.values()].sort((a, b) => a.problem.localeCompare(b.problem, 'en', { numeric: true }));
}

function problemsIn(output: string, pod: string): Problem[] {
  // The text comes from a pod and goes to a terminal.
  const lines = output.replace(/[^\P{Cc}\n]/gu, '').matchAll(/^(.+)\. Fix: (.+)\.$/gm);
  return [...lines].map(([, problem = '', fix = '']) => ({
    problem: problem.replace(/^this pod:/, `pod ${pod}:`),
    fix,
  }));
}

/** From outside, an image without sshd and an sshd on another port look the same. */
async function explained(config: KubeConfig, given: Problem, peers: LoginPlan['peers']): Promise<Problem> {
  const peer = peers.get(/^(\S+): port refused/.exec(given.problem)?.[1] ?? '');
  if (!peer) return given;
  const { output } = await execIn(config, peer, [CHECK, '--server'], SECONDS_PER_HOST * 1000).catch(() => ({
    output: '',
  }));
  const [missing] = problemsIn(output, peer.pod);
  if (missing) return { problem: `${given.problem}, and its image has no sshd`, fix: missing.fix };
  const ports = /listens on ([\d ]+)$/m.exec(output)?.[1]?.replaceAll(' ', ', ');
  return ports ? { ...given, problem: `${given.problem}; the pod listens on ${ports}` } : given;
}
