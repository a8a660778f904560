import { Unavailable } from '../inspect/errors.js';
import { leaderPods } from '../inspect/leader.js';
import { LeaderLog, sourcesIn } from '../inspect/leader-log.js';
import { lookAt, type Look } from '../inspect/look.js';
import { outlookOf } from '../inspect/outlook.js';
import { nameOfPod } from '../inspect/pods.js';
import { hasCode } from '../kube/errors.js';
import { UsageError } from './errors.js';
import { namedJob } from './facts.js';
import { Follower } from './logs-follow.js';
import { LogsOutput } from './logs-output.js';
import { withSession, type Session, type SessionFlags } from './session.js';
import { CLOSED_PIPE } from './signals.js';

interface Flags extends SessionFlags {
  follow?: boolean;
}

export async function logs(argument: string | undefined, flags: Flags): Promise<number> {
  if (argument === undefined) throw new UsageError('name one job, as NAME or KIND/NAME');
  return withSession(flags, (session) =>
    flags.follow ? followJob(session, argument) : withLook(session, argument, (look) => printLogs(session, look)),
  );
}

/**
 * Prints the leader's output until the job ends, and gives the command's status. Throws Unavailable for a job that
 * cannot start or is deleted, and the signal's reason once that fires.
 */
export function followJob(session: Session, argument: string, signal?: AbortSignal): Promise<number> {
  process.exitCode = CLOSED_PIPE;
  return withLook(session, argument, (look) => new Follower(session, look, signal).toTheEnd());
}

async function withLook(session: Session, argument: string, run: (look: Look) => Promise<number>): Promise<number> {
  const found = await namedJob(session, argument);
  if ('problem' in found) throw new Unavailable(`${found.problem}; ${found.fix}`);
  try {
    return await run(await lookAt(session.api, found));
  } catch (error) {
    if (!hasCode(error, 403)) throw error;
    throw new UsageError(`logs needs the rights to list pods and to get pods/log in namespace ${session.namespace}`);
  }
}

async function printLogs({ api }: Session, { job, facts }: Look): Promise<number> {
  const now = new Date();
  const sources = sourcesIn(leaderPods(job, facts.pods ?? []), now);
  if (sources.length === 0) {
    const outlook = outlookOf(job, facts, now);
    const why = outlook.is === 'waiting' ? `${outlook.what.problem}; -f waits for it` : "its leader's pods are gone";
    throw new Unavailable(`${job.kind.id}/${job.name} has no log: ${why}`);
  }
  const output = new LogsOutput();
  const log = new LeaderLog(api, output.write, new AbortController().signal);
  let failure: string | undefined;
  for (const source of sources) {
    failure = await log.read(source);
    if (failure) output.note(`cannot read a log of pod ${nameOfPod(source.pod)}: ${failure}`);
  }
  output.flush();
  // The logs of earlier attempts are expected to go in time.
  return failure ? 1 : 0;
}
