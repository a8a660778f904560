import { setTimeout as sleep } from 'node:timers/promises';
import type { V1Pod } from '@kubernetes/client-node';
import { commandContainer } from '../inspect/leader.js';
import { isLive, nameOfPod, podsWhere, stateOf } from '../inspect/pods.js';
import { ApiError, ConnectionError } from '../kube/errors.js';
import type { ExecTarget } from '../kube/exec.js';
import { LIVE_DIR } from '../ssh/paths.js';
import type { Access } from './site.js';

/** An emptyDir of each pod. The leader waits for a directory `upload` to appear in it. */
export const DEPOT = '/etc/jobssh-stage';

/** The script answers within a minute. */
const ANSWER_MS = 90_000;

/** What the leader of a submitted Job waits for: `upload`, `spreading`, `running` or `download STATUS TIME`. */
export interface StageState {
  state: string;
  leader: ExecTarget;
}

/** The command line's side of `/etc/jobssh/stage`. */
export class Stage {
  constructor(
    private readonly access: Access,
    private readonly jobUid: string,
    private readonly signal: AbortSignal,
  ) {}

  /** Each state of each pod that leads, as it comes. It ends only with the signal, since a pod can be replaced. */
  async *states(): AsyncGenerator<StageState> {
    let last: StageState | undefined;
    for (let idle = 0; ;) {
      const now = await this.next(last);
      const isNew = now && (now.state !== last?.state || now.leader.pod !== last.leader.pod);
      this.signal.throwIfAborted();
      if (isNew) yield (last = now);
      // A job can wait in a queue for days.
      idle = now ? 0 : idle + 1;
      if (!now) await sleep(Math.min(200 + 20 * idle, 5000), undefined, { signal: this.signal });
    }
  }

  /** Whether the leader has heard it. */
  async tell(leader: ExecTarget, word: 'busy' | 'lost' | 'release'): Promise<boolean> {
    return (await this.call(leader, word)) !== undefined;
  }

  /** The pod of index 0, if it runs and is not being deleted. */
  async leader(): Promise<ExecTarget | undefined> {
    const { api, namespace } = this.access;
    const selector = `batch.kubernetes.io/controller-uid=${this.jobUid},batch.kubernetes.io/job-completion-index=0`;
    const runs = (pod: V1Pod): boolean => isLive(pod) && !!stateOf(pod, commandContainer(pod)?.name)?.running;
    const [pod] = await podsWhere(api, namespace, selector, runs);
    return pod && { namespace, pod: nameOfPod(pod), container: commandContainer(pod)?.name };
  }

  private async next(last: StageState | undefined): Promise<StageState | undefined> {
    const leader = await this.leader().catch(unlessLasting);
    if (!leader) return undefined;
    const state = await this.call(leader, 'watch', leader.pod === last?.leader.pod ? last.state : '');
    return state === undefined ? undefined : { state, leader };
  }

  private async call(leader: ExecTarget, ...args: string[]): Promise<string | undefined> {
    const command = [`${LIVE_DIR}/stage`, ...args];
    const result = await this.access.executor.run(leader, command, ANSWER_MS, this.signal).catch(unlessLasting);
    return result?.code === 0 ? result.stdout.trim() : undefined;
  }
}

/** A pod that has just gone, or an outage, passes. A refusal of the user does not. */
function unlessLasting(error: unknown): undefined {
  if (error instanceof ConnectionError || (error instanceof ApiError && ![401, 403].includes(error.code))) return;
  throw error;
}
