import { noSuchJob } from '../inspect/errors.js';
import { findJob } from '../inspect/find.js';
import { gather, type Facts } from '../inspect/gather.js';
import type { Problem } from '../inspect/problem.js';
import { isAnnotated } from '../jobs/annotated.js';
import { nonJobProblem } from '../jobs/non-job-kinds.js';
import { UsageError } from './errors.js';
import type { Session } from './session.js';

/** The facts about the named job, or what is wrong with an annotated CronJob or the like of that name. */
export async function factsAbout({ api, namespace, unseen }: Session, argument: string): Promise<Facts | Problem> {
  const found = await findJob(api, namespace, argument, unseen);
  if (!found && unseen.notes.size > 0)
    throw new UsageError(`cannot look for ${argument} in namespace ${namespace}: ${[...unseen.notes].join('; ')}`);
  if (!found) throw noSuchJob(argument, namespace);
  if ('kind' in found) return gather(api, found, unseen);
  if (isAnnotated(found.object)) return { problem: nonJobProblem(found.nonJobKind), fix: found.nonJobKind.fix };
  throw new UsageError(`${argument} is a ${found.nonJobKind.kind}; name a job, as "jobssh status" lists them`);
}
