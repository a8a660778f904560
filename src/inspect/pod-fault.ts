import type { CoreV1Event, V1ContainerStatus, V1Pod } from '@kubernetes/client-node';
import type { Wire } from '../kube/resources.js';
import { VOLUMES } from '../plan/pod/volumes.js';
import { hasSucceeded, nameOfPod, statusesIn } from './pods.js';
import { inline } from './problem.js';

/** What keeps a pod from running. `cause` goes after the pod's name, and is the same for pods that share it. */
export interface Fault {
  cause: string;
  fix: string;
}

const TOOLKIT_CONTAINER = 'jobssh-toolkit';
const STARTING = ['ContainerCreating', 'PodInitializing'];
const PULL_FAILED = /^(ErrImage|ImagePullBackOff|InvalidImageName|ImageInspectError|RegistryUnavailable)/;
const SECRET_CHANGED: Fault = {
  cause: "has failed (StartError): the kubelet updated the job's files while it mounted them",
  fix: 'run it again, and let the job retry failed pods (in a Job, with a backoffLimit above 0)',
};

/** Undefined for a pod that runs, or starts with nothing in its way. `mountFailure` is its latest FailedMount Event. */
export function faultOf(pod: V1Pod, mountFailure?: Wire<CoreV1Event>): Fault | undefined {
  const where = `-n ${pod.metadata?.namespace} pod/${nameOfPod(pod)}`;
  if (hasSucceeded(pod)) return { cause: 'has finished', fix: 'keep it running with /etc/jobssh/run or serve' };
  if (pod.status?.phase === 'Failed') {
    if (statusesIn(pod).some(startedAsSecretChanged)) return SECRET_CHANGED;
    return { cause: `has failed (${endOf(pod)})`, fix: `see kubectl logs ${where}` };
  }
  if (pod.metadata?.deletionTimestamp) return { cause: 'is being deleted', fix: 'wait until it is replaced' };
  const stuck = statusesIn(pod).find((status) => reasonIn(status) && !STARTING.includes(reasonIn(status) ?? ''));
  return schedulingFault(pod) ?? (stuck && containerFault(pod, stuck, where)) ?? mountFault(pod, mountFailure);
}

/** Why a container does not run, such as CrashLoopBackOff. */
export function reasonIn({ state }: V1ContainerStatus): string | undefined {
  return state?.waiting?.reason ?? (state?.terminated?.exitCode ? (state.terminated.reason ?? 'Error') : undefined);
}

/** Why it has no node, such as Unschedulable. */
export function unscheduled({ status }: V1Pod): { reason?: string; message?: string } | undefined {
  return status?.conditions?.find(({ type, status: value }) => type === 'PodScheduled' && value === 'False');
}

/** The kubelet can remove a file between preparing its subPath and the runtime's mount (kubernetes/kubernetes#127602). */
function startedAsSecretChanged({ state }: V1ContainerStatus): boolean {
  const source = `/volume-subpaths/${VOLUMES.files}/`;
  const { reason, message = '' } = state?.terminated ?? {};
  return reason === 'StartError' && message.includes(source) && message.includes('no such file or directory');
}

function endOf(pod: V1Pod): string {
  const ended = statusesIn(pod).find(({ state }) => state?.terminated?.exitCode)?.state?.terminated;
  const { reason = ended?.reason ?? 'Error', message } = pod.status ?? {};
  return inline([reason, message ?? (ended && `exit status ${ended.exitCode}`)].filter(Boolean).join(': '));
}

function schedulingFault(pod: V1Pod): Fault | undefined {
  const condition = unscheduled(pod);
  if (!condition) return undefined;
  const gates = pod.spec?.schedulingGates?.map(({ name }) => name) ?? [];
  if (gates.length > 0) {
    return { cause: `is held by the scheduling gate ${gates.join(', ')}`, fix: 'see the queue that set the gate' };
  }
  // The scheduler goes on to say what it could not preempt.
  const why = inline((condition.message ?? condition.reason ?? '').replace(/\. (no new claims|preemption:).*/s, ''));
  return {
    cause: `is unschedulable: ${why}`,
    fix: 'lower its requests or loosen its node selector, or add a node that fits',
  };
}

function containerFault(pod: V1Pod, status: V1ContainerStatus, where: string): Fault {
  const reason = reasonIn(status) ?? '';
  const message = status.state?.waiting?.message ?? '';
  const namespace = pod.metadata?.namespace;
  if (PULL_FAILED.test(reason) && status.name === TOOLKIT_CONTAINER) {
    return {
      cause: `cannot pull the toolkit's image ${inline(status.image)} (${reason})`,
      fix: `give the pod an imagePullSecret for it in namespace ${namespace}, or set the chart's value toolkit.image to a copy that it can pull`,
    };
  }
  if (PULL_FAILED.test(reason)) {
    return {
      cause: `cannot pull the image ${inline(status.image)} (${reason})`,
      fix: `correct the image's name, or give the pod an imagePullSecret for it in namespace ${namespace}`,
    };
  }
  const detail = reason === 'CrashLoopBackOff' || !message ? '' : `: ${inline(message)}`;
  return (
    missingObject(message, pod) ?? {
      cause: `is in ${reason} (container ${status.name})${detail}`,
      fix: `see kubectl describe ${where}, and the log of that container`,
    }
  );
}

/** The Event stays after the volume is mounted, and by then the pod has its sandbox. */
function mountFault(pod: V1Pod, event: Wire<CoreV1Event> | undefined): Fault | undefined {
  const { phase, conditions } = pod.status ?? {};
  const hasSandbox = conditions?.some(({ type, status }) => type === 'PodReadyToStartContainers' && status === 'True');
  if (!event?.message || phase !== 'Pending' || hasSandbox) return undefined;
  return (
    missingObject(event.message, pod) ?? {
      cause: `cannot mount a volume: ${inline(event.message)}`,
      fix: 'correct that volume, or what it is made from',
    }
  );
}

function missingObject(message: string, { metadata }: V1Pod): Fault | undefined {
  const [, type, name] = /(secret|configmap) "([a-z0-9.-]+)" not found/.exec(message) ?? [];
  if (!name) return undefined;
  return {
    cause: `is stuck on the missing ${type === 'secret' ? 'Secret' : 'ConfigMap'} ${name}`,
    fix: `create it in namespace ${metadata?.namespace}, or correct its name in the pod template`,
  };
}
