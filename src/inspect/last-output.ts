import type { Job } from '../jobs/job.js';
import type { Facts } from './gather.js';
import { commandStatus, leaderPods } from './leader.js';
import { nameOfPod } from './pods.js';
import { NOT_TEXT } from './problem.js';

/** The job's own words: the end of its latest failed leader's log, and then any termination message that it wrote. */
export interface LastOutput {
  pod: string;
  lines: string[];
}

const MOST_LINES = 20;
const MOST_CHARACTERS = 200;

export function lastOutputOf(job: Job, { pods = [], failedLogs }: Facts): LastOutput | undefined {
  for (const pod of leaderPods(job, pods).toReversed()) {
    const { state, lastState } = commandStatus(pod) ?? {};
    const end = state?.terminated ?? lastState?.terminated;
    if (!end?.exitCode || end.reason === 'StartError') continue;
    const logged = lastLines(failedLogs?.get(nameOfPod(pod)));
    // Under FallbackToLogsOnError the message is the end of the log, and may start in the middle of a line.
    const written = lastLines(end.message).filter((line) => !logged.some((each) => each.endsWith(line)));
    const lines = [...logged, ...written].slice(-MOST_LINES);
    return lines.length > 0 ? { pod: nameOfPod(pod), lines } : undefined;
  }
  return undefined;
}

function lastLines(text = ''): string[] {
  return text
    .split('\n')
    .map((line) => line.replace(NOT_TEXT, ' ').trimEnd())
    .filter((line) => line && !line.startsWith('jobssh run: '))
    .slice(-MOST_LINES)
    .map((line) => (line.length > MOST_CHARACTERS ? `${line.slice(0, MOST_CHARACTERS - 3)}...` : line));
}
