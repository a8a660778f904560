import type { V1ContainerStateTerminated, V1Pod } from '@kubernetes/client-node';
import type { Job } from '../jobs/job.js';
import type { Api } from '../kube/api.js';
import { ApiError, ConnectionError, hasCode } from '../kube/errors.js';
import { ExecForbidden, type Executor } from '../kube/exec.js';
import { EVENTS, PODS, pathOf } from '../kube/resources.js';
import { STATE_DIR } from '../ssh/paths.js';
import type { Event } from './endings.js';
import { Unseen } from './find.js';
import type { Facts } from './gather.js';
import { commandContainer, commandStatus, leaderPods } from './leader.js';
import { TOOLKIT_CONTAINER } from './pod-fault.js';
import { nameOfPod } from './pods.js';
import { RECORDS_FILE, recordsIn, recordsSaidBy, type RunRecord } from './records.js';
import { servedJob } from './served-job.js';

export interface Reader {
  api: Api;
  executor: Executor;
  unseen: Unseen;
}

const JOBS_AT_ONCE = 8;
const MOST_LEADERS = 5;
const MOST_TOOLKIT_LOGS = 20;
const TAIL_LINES = 1000;
const TAIL_CHARACTERS = 1024 * 1024;
/** A pod on a lost node never answers. */
const TIMEOUT_MS = 5000;
/** The image may have no cat. */
const PRINT_RECORDS = `while read -r line; do printf '%s\\n' "$line"; done <${RECORDS_FILE}`;

export function logPath(pod: V1Pod): string {
  return `${pathOf(PODS, pod.metadata?.namespace, nameOfPod(pod))}/log`;
}

/** Adds what `run` has noted of the job's attempts, from wherever the user may read it, and the pods' Events. */
export async function withHistory(reader: Reader, job: Job, facts: Facts): Promise<Facts> {
  const leaders = leaderPods(job, facts.pods ?? []).slice(-MOST_LEADERS);
  const [logs, kept, events, pods] = await Promise.all([
    Promise.all(leaders.map((pod) => lastLogsOf(reader, pod))),
    keptRecords(reader, [...leaders, ...(facts.pods ?? [])]),
    facts.podEvents ? {} : eventsAbout(reader.api, job),
    facts.pods && withToolkitErrors(reader, facts.pods),
  ]);
  // Termination messages need no right to read logs.
  const said = logs.flatMap(({ pod, previous, current }) =>
    recordsSaidBy(pod, [messagesOf(pod), previous, current].join('\n')),
  );
  const failedLogs = new Map(
    logs.map(({ pod, previous = '', current = '' }) => [
      nameOfPod(pod),
      commandStatus(pod)?.state?.terminated ? current : previous,
    ]),
  );
  return { ...facts, ...events, pods, failedLogs, records: [...(facts.records ?? []), ...said, ...kept] };
}

/** A program for another architecture fails before it can write a termination message, so its log stands in for one. */
async function withToolkitErrors(reader: Reader, pods: V1Pod[]): Promise<V1Pod[]> {
  const endOf = (pod: V1Pod): V1ContainerStateTerminated | undefined => {
    const { state, lastState } =
      pod.status?.initContainerStatuses?.find(({ name }) => name === TOOLKIT_CONTAINER) ?? {};
    return state?.terminated ?? (state?.waiting && lastState?.terminated);
  };
  const failed = pods.filter((pod) => endOf(pod)?.exitCode && !endOf(pod)?.message).slice(0, MOST_TOOLKIT_LOGS);
  const copies = new Map(failed.map((pod) => [pod, structuredClone(pod)]));
  const quiet = { ...reader, unseen: new Unseen() };
  await Promise.all(
    [...copies.values()].map(async (pod) => {
      Object.assign(endOf(pod) ?? {}, { message: await tailOfLog(quiet, pod, 5, false, TOOLKIT_CONTAINER) });
    }),
  );
  return pods.map((pod) => copies.get(pod) ?? pod);
}

/** For a table. A hold and a new start in place leave no trace in the leader's status, so such jobs' pods are asked. */
export async function withRecords(reader: Reader, all: Facts[]): Promise<Facts[]> {
  const results = [...all];
  const pending = all.entries();
  const work = async (): Promise<void> => {
    for (const [index, facts] of pending) {
      const job = servedJob(facts);
      if ('problem' in job) continue;
      const leaders = leaderPods(job, facts.pods ?? []);
      const records = leaders.flatMap((pod) => recordsSaidBy(pod, messagesOf(pod)));
      const hasLost = facts.pods?.some((pod) => pod.status?.phase === 'Failed' || commandStatus(pod)?.restartCount);
      const mayHide = job.phase === 'running' && (job.settings.retries > 0 || job.settings.hold || hasLost);
      results[index] = mayHide ? await withHistory(reader, job, { ...facts, podEvents: [] }) : { ...facts, records };
    }
  };
  await Promise.all(Array.from({ length: JOBS_AT_ONCE }, work));
  return results;
}

function messagesOf(pod: V1Pod): string {
  const { state, lastState } = commandStatus(pod) ?? {};
  return [lastState?.terminated?.message, state?.terminated?.message].join('\n');
}

/** The job's own Events, and those of its pods and child jobs. A pod's outlive it by an hour, as a rule. */
export async function eventsAbout(
  api: Api,
  { namespace, name, uid }: Job,
): Promise<Pick<Facts, 'events' | 'podEvents'>> {
  const [events, podEvents]: [Event[], Event[]] = [[], []];
  await new Unseen().attempt('', async () => {
    for await (const { items } of api.pages<Event>(pathOf(EVENTS, namespace), { query: { limit: 500 } })) {
      events.push(...items.filter(({ involvedObject }) => involvedObject.uid === uid));
      podEvents.push(...items.filter(({ involvedObject }) => involvedObject.name?.startsWith(`${name}-`)));
    }
  });
  return { events, podEvents };
}

/** The ends of a container's last two logs. */
async function lastLogsOf(reader: Reader, pod: V1Pod): Promise<{ pod: V1Pod; previous?: string; current?: string }> {
  const { state, lastState } = commandStatus(pod) ?? {};
  const [previous, current] = await Promise.all([
    lastState?.terminated && tailOfLog(reader, pod, TAIL_LINES, true),
    (state?.running ?? state?.terminated) && tailOfLog(reader, pod, TAIL_LINES, false),
  ]);
  return { pod, previous, current };
}

/** Undefined if the pod's node does not answer. */
async function tailOfLog(
  { api, unseen }: Reader,
  pod: V1Pod,
  tailLines: number,
  previous: boolean,
  container = commandContainer(pod)?.name,
): Promise<string | undefined> {
  const query = { container, tailLines, previous: String(previous) };
  let tail = '';
  try {
    for await (const chunk of api.stream(logPath(pod), query, AbortSignal.timeout(TIMEOUT_MS)))
      tail = (tail + chunk.toString('latin1')).slice(-TAIL_CHARACTERS);
    return Buffer.from(tail, 'latin1').toString();
  } catch (error) {
    if (!(error instanceof ApiError || error instanceof ConnectionError)) throw error;
    if (!hasCode(error, 403)) return undefined;
    unseen.notes.add('you may not read the logs of pods, so attempts may be missing');
    return '';
  }
}

/** Every running pod has the whole list, so the first that answers will do. A new leader may have none yet. */
async function keptRecords(reader: Reader, pods: V1Pod[]): Promise<RunRecord[]> {
  const keeps = (pod: V1Pod): boolean =>
    Boolean(commandStatus(pod)?.state?.running) &&
    (commandContainer(pod)?.volumeMounts ?? []).some(({ mountPath }) => mountPath.startsWith(STATE_DIR));
  const lists = [...new Set(pods)]
    .filter(keeps)
    .slice(0, 2)
    .map(async (pod) => {
      // An exec into a lost node would wait far longer than this does.
      if ((await tailOfLog({ ...reader, unseen: new Unseen() }, pod, 0, false)) === undefined) return [];
      const target = {
        namespace: pod.metadata?.namespace ?? '',
        pod: nameOfPod(pod),
        container: commandContainer(pod)?.name,
      };
      try {
        const { stdout } = await reader.executor.run(target, ['/bin/sh', '-c', PRINT_RECORDS], TIMEOUT_MS);
        return recordsIn(stdout.split('\n').slice(-TAIL_LINES));
      } catch (error) {
        if ([ExecForbidden, ApiError, ConnectionError].some((type) => error instanceof type)) return [];
        throw error;
      }
    });
  return (await Promise.all(lists)).flat();
}
