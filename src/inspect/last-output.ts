import type { Job } from '../jobs/job.js';
import type { Facts } from './gather.js';
import { commandStatus, leaderPods } from './leader.js';
import { nameOfPod } from './pods.js';
import { NOT_TEXT } from './problem.js';

/** The job's own words, from the termination message of its latest failed leader, or else from the end of that log. */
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
    const lines = [end.message, failedLogs?.get(nameOfPod(pod))].map(lastLines).find(({ length }) => length > 0);
    return lines && { pod: nameOfPod(pod), lines };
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
