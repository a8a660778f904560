import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { V1Pod } from '@kubernetes/client-node';
import type { Logger } from 'pino';
import type { Api } from '../kube/api.js';
import { hasCode, messageOf } from '../kube/errors.js';
import { PODS, pathOf, type Wire } from '../kube/resources.js';
import { SECRET_ANNOTATIONS } from '../plan/secrets.js';

const LOOK_EVERY_MS = 500;

/**
 * The replicas of 0.1.0 or 0.2.0 that still answer admissions during an upgrade. They would give a pod the scripts of its
 * job's Secret, and the pod could never start if that had none. So they go on serving all jobs until the last has gone.
 */
export class Predecessors {
  gone = false;

  constructor(
    private readonly api: Api,
    /** The namespace and the service account of jobssh's pods. */
    private readonly home: { namespace: string; name: string },
    private readonly log: Logger,
  ) {}

  async wait(stop: AbortSignal): Promise<void> {
    let told = '';
    while (!stop.aborted) {
      const reason = await this.answering().catch(messageOf);
      this.gone = reason === '';
      if (this.gone) return;
      if (reason !== told) this.log.info({ reason }, 'waiting for the replicas of an earlier release to end');
      told = reason;
      await sleep(LOOK_EVERY_MS, undefined, { signal: stop }).catch(() => undefined);
    }
  }

  /** Their names. The chart has labelled its pods with the format since the second one. */
  private async answering(): Promise<string> {
    const query = {
      labelSelector: `!${SECRET_ANNOTATIONS.format}`,
      fieldSelector: `spec.serviceAccountName=${this.home.name},status.phase=Running`,
    };
    try {
      const pods = await this.api.list<Wire<V1Pod>>(pathOf(PODS, this.home.namespace), { query, timeoutMs: 3000 });
      // If this very pod lacks the label, it tells nothing, and the replicas would wait for each other.
      if (pods.some(({ metadata }) => metadata?.name === hostname())) return '';
      return pods.flatMap((pod) => (mayAnswer(pod) && pod.metadata?.name) || []).join(', ');
    } catch (error) {
      // Without the chart's rights, it was not installed by the chart either.
      if (hasCode(error, 403)) return '';
      throw error;
    }
  }
}

/** One that is ending is no longer ready, but answers on open connections. On a lost node it never says that it ended. */
function mayAnswer({ metadata, status }: Wire<V1Pod>): boolean {
  const container = status?.containerStatuses?.find(({ name }) => name === 'jobssh');
  if (!container?.state?.running) return false;
  if (metadata?.deletionTimestamp) return Date.parse(metadata.deletionTimestamp) > Date.now();
  return status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True') ?? false;
}
