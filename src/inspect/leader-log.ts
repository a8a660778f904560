import type { V1Pod } from '@kubernetes/client-node';
import type { Api } from '../kube/api.js';
import { ApiError, ConnectionError, hasCode } from '../kube/errors.js';
import { logPath } from './history.js';
import { commandStatus } from './leader.js';
import { LogCursor } from './log-cursor.js';
import { timeOf } from './pods.js';
import { inline } from './problem.js';

/** One run of a leader's container, whose log the kubelet may still have. */
export interface Source {
  id: string;
  pod: V1Pod;
  container: string;
  /** The container has been started again since, or is about to be. */
  previous: boolean;
  ended: boolean;
}

/** A connection can break with no word, and to make a new one repeats nothing. */
const SILENCE_MS = 30_000;
/** For the log of a container that has ended, which is all there at once unless its node is lost. */
const HURRIED_MS = 5000;

/** In order. The kubelet keeps a container's last two runs. */
export function sourcesIn(leaders: V1Pod[], now: Date): Source[] {
  return leaders.flatMap((pod) => {
    const { name: container = '', containerID, state, lastState } = commandStatus(pod) ?? {};
    const source = (id: string | undefined, previous: boolean, ended: boolean): Source[] => [
      { id: `${pod.metadata?.uid}/${id}`, pod, container, previous, ended },
    ];
    // On a lost node a container is said to run for ever.
    const isOverdue = (timeOf(pod.metadata?.deletionTimestamp) ?? Infinity) + HURRIED_MS < now.getTime();
    const runs = Boolean(state?.running) && !isOverdue && pod.status?.phase !== 'Failed';
    return [
      ...(lastState?.terminated ? source(lastState.terminated.containerID, true, true) : []),
      ...(state?.running || state?.terminated ? source(containerID, false, !runs) : []),
    ];
  });
}

/** The logs of a job's leaders. However often a source is read, each of its bytes is passed on once. */
export class LeaderLog {
  private readonly cursors = new Map<string | undefined, LogCursor>();

  constructor(
    private readonly api: Api,
    private readonly write: (text: Buffer, source: Source) => Promise<void>,
    private readonly signal: AbortSignal,
  ) {}

  /**
   * Gives the reason if the log could not be read to its end, and throws only for a lack of rights. With `hurry` it
   * follows the log, until that fires and a short silence has passed.
   */
  async read(source: Source, hurry?: AbortSignal): Promise<string | undefined> {
    const { pod, container, previous } = source;
    const cursor = this.cursors.get(pod.metadata?.uid) ?? new LogCursor();
    this.cursors.set(pod.metadata?.uid, cursor);
    const query = {
      container,
      previous: `${previous}`,
      follow: `${Boolean(hurry)}`,
      timestamps: 'true',
      sinceTime: cursor.since,
    };
    const silence = new AbortController();
    let heard = performance.now();
    const watchdog = setInterval(() => {
      if (performance.now() - heard > (hurry?.aborted ? HURRIED_MS : SILENCE_MS)) silence.abort();
    }, 1000).unref();
    try {
      const answer = this.api.stream(logPath(pod), query, AbortSignal.any([silence.signal, this.signal]));
      for await (const text of cursor.news(answer)) {
        // A slow reader, such as a pager, is not a silent connection.
        heard = Infinity;
        await this.write(text, source);
        heard = performance.now();
      }
      return inline(cursor.complaint) || undefined;
    } catch (error) {
      if (hasCode(error, 401, 403) || !(error instanceof ApiError || error instanceof ConnectionError)) throw error;
      return hurry && silence.signal.aborted ? undefined : inline(error.message);
    } finally {
      clearInterval(watchdog);
    }
  }
}
