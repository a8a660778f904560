import type { V1ObjectMeta, V1Pod } from '@kubernetes/client-node';
import type { Hosts } from './hosts.js';
import type { Problem } from './refusal.js';
import type { PodTemplate } from './schema.js';

/** A job as the API server or a manifest gives it. */
export interface JobObject {
  apiVersion?: string;
  kind?: string;
  metadata?: Omit<V1ObjectMeta, 'creationTimestamp' | 'deletionTimestamp'> & {
    creationTimestamp?: string;
    deletionTimestamp?: string;
  };
}

/** How a task's host names get into DNS. */
export type Dns =
  /** `<host>.<subdomain>`, through a Service that the job's operator or author makes. */
  | { by: 'subdomain'; subdomain: string }
  /** A Service for each group, named by the hosts' prefix and first number. */
  | { by: 'group' }
  /** A Service for each pod, under the pod's name. */
  | { by: 'pod' }
  /** The spec gives no way, so jobssh makes a Service. */
  | { by: 'jobssh' };

export function subdomainOrOurs(subdomain: string | null | undefined): Dns {
  return subdomain ? { by: 'subdomain', subdomain } : { by: 'jobssh' };
}

export interface TaskSpec {
  name: string;
  /** Where the template is in the job. Two tasks can share one. */
  path: (string | number)[];
  template: PodTemplate;
  /** Unset if the pods have no stable names. */
  hosts?: Hosts;
  dns: Dns;
  /** Another task starts only when this one has completed. */
  awaited?: boolean;
}

export interface JobSpec {
  tasks: TaskSpec[];
  /** `waiting` means that no pod has been made yet and the templates may still change. */
  phase: 'waiting' | 'running' | 'finished';
  /** Set if the hosts' first number names a group, and a pod's hostfile lists its group alone. */
  groups?: { wanted: number };
  warnings?: Problem[];
  /** Why this job cannot have jobssh, if so. */
  conflict?: Problem;
}

/** What jobssh keeps of a task. */
export interface Task {
  name: string;
  hosts?: Hosts;
  dns: Dns;
  /** The containers that get the keys: the template's, init containers too, and those of its earlier revisions. */
  containers: string[];
  accelerators: number;
  /** It has ended before the job's real work starts. */
  preparatory: boolean;
  /** Its command shows /etc/jobssh/run. */
  usesRun: boolean;
  usesEnvFrom: boolean;
  hostNetwork: boolean;
}

/** Which replica a pod is. */
export interface Replica {
  task: Task;
  /** Unset if the pod has no stable name. */
  numbers?: number[];
  /** The size of the pod's own group, which during a rolling update is not the spec's. */
  groupSize?: number;
}

/** All that jobssh knows about one job kind. An adapter makes no API calls. */
export interface Kind {
  /** The value of the kind label, and the kind's name in the chart and on the command line. */
  id: string;
  group: string;
  version: string;
  kind: string;
  plural: string;
  /** What kubectl also accepts for it. */
  shortNames?: string[];
  /** Its pods are replaced when a template changes, and taken over by a successor of the same name. */
  longLived?: boolean;
  /** Throws a Refusal if the object has not the kind's shape. */
  read(object: unknown, name: string): JobSpec;
  /** The job of a pod as admission sees it: possibly unnamed, and before other webhooks. */
  jobOf(pod: V1Pod): { name: string; uid?: string } | undefined;
  replicaOf(pod: V1Pod, tasks: Task[]): Replica | undefined;
}

export function controllerOf(pod: V1Pod): { name: string; uid: string } | undefined {
  return pod.metadata?.ownerReferences?.find((owner) => owner.controller);
}

export function apiVersionOf(kind: Kind): string {
  return `${kind.group}/${kind.version}`;
}
