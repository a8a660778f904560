import { noSuchJob } from '../inspect/errors.js';
import { findJob, type Found } from '../inspect/find.js';
import { gather, type Facts } from '../inspect/gather.js';
import { withHistory } from '../inspect/history.js';
import type { Problem } from '../inspect/problem.js';
import { servedJob } from '../inspect/served-job.js';
import { isAnnotated } from '../jobs/annotated.js';
import { nonJobProblem } from '../jobs/non-job-kinds.js';
import { UsageError } from './errors.js';
import type { Session } from './session.js';

/** The facts about the named job, or what is wrong with an annotated CronJob or the like of that name. */
export async function factsAbout(session: Session, argument: string): Promise<Facts | Problem> {
  const found = await namedJob(session, argument);
  if ('problem' in found) return found;
  const facts = await gather(session.api, found, session.unseen);
  const job = servedJob(facts);
  return 'problem' in job ? facts : withHistory(session, job, facts);
}

export async function namedJob({ api, namespace, unseen }: Session, argument: string): Promise<Found | Problem> {
  const found = await findJob(api, namespace, argument, unseen);
  if (!found && unseen.notes.size > 0)
    throw new UsageError(`cannot look for ${argument} in namespace ${namespace}: ${[...unseen.notes].join('; ')}`);
  if (!found) throw noSuchJob(argument, namespace);
  if ('kind' in found) return found;
  if (isAnnotated(found.object))
    return { code: 'misplaced-annotation', problem: nonJobProblem(found.nonJobKind), fix: found.nonJobKind.fix };
  throw new UsageError(`${argument} is a ${found.nonJobKind.kind}; name a job, as "jobssh status" lists them`);
}
