import { isAnnotated, isChild, isServed } from '../jobs/annotated.js';
import { readJob, type Job } from '../jobs/job.js';
import type { JobObject } from '../jobs/kind.js';
import { nonJobKindOf, nonJobProblem } from '../jobs/non-job-kinds.js';
import { Refusal } from '../jobs/refusal.js';
import { isEnabled } from '../jobs/settings.js';
import type { Found } from './find.js';
import { misplacedIn } from './misplaced.js';
import type { Problem } from './problem.js';

const NOT_ENABLED = {
  problem: 'jobssh is not enabled for it',
  fix: 'add the annotation jobssh.dev/enabled: "true" when you create the job',
};
const NOT_ADMITTED = {
  problem: 'it is annotated, but jobssh never admitted it: jobssh was down, or does not serve this kind or namespace',
  fix: 'run "jobssh doctor", then delete the job and create it again',
};

/** The job, or why jobssh does nothing for it. `parent` is the CronJob or the like that made it. */
export function servedJob({ kind, object, parent }: Found & { parent?: JobObject }): Job | Problem {
  try {
    const [owner] = object.metadata?.ownerReferences ?? [];
    if (isChild(kind, object))
      return { problem: `it is a part of ${owner?.kind} ${owner?.name}`, fix: 'ask about the job that it belongs to' };
    if (!isEnabled(object.metadata?.annotations)) {
      const maker = parent && nonJobKindOf(parent);
      if (maker && isAnnotated(parent)) return { problem: nonJobProblem(maker), fix: maker.fix };
      return misplacedIn(kind, object) ?? NOT_ENABLED;
    }
    const { job } = readJob(kind, object);
    return isServed(kind, object) || job.phase === 'finished' ? job : NOT_ADMITTED;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { problem: error.problem, fix: error.fix ?? 'correct it' };
  }
}
