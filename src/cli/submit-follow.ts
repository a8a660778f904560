import { Unavailable } from '../inspect/errors.js';
import { someOf } from '../inspect/problem.js';
import { PROGRAM_NAME, forShell } from './arguments.js';
import { followJob } from './logs.js';
import { note } from './progress.js';
import type { Session, SessionFlags } from './session.js';
import { CLOSED_PIPE } from './signals.js';
import { Copies, type Submitted } from './submit-copies.js';
import { existingJob } from './submit-create.js';
import { printError } from './terminal.js';

interface Flags extends SessionFlags {
  upload?: string;
  detach?: boolean;
}

/** Follows the job and makes its copies. If it parts from a job that has not ended, it says how to go on. */
export async function accompany(
  session: Session,
  job: Submitted,
  flags: Flags,
  interrupted: AbortSignal,
): Promise<number> {
  const { detach = false } = flags;
  const parted = new AbortController();
  const signal = AbortSignal.any([interrupted, parted.signal]);
  const copies = new Copies(session, job, signal);
  const part = (): void => printError(...waysOn(session, job, flags, copies));
  process.exitCode = CLOSED_PIPE;
  const copying = job.isStaged ? copies.attend(detach) : Promise.resolve();
  // While the upload waits for the pods, this is what finds that they cannot start.
  const following = detach && !job.isStaged ? undefined : followJob(session, `job/${job.name}`, signal);
  let status: number | undefined;
  try {
    status = await Promise.race([following, copying.then(() => (detach ? undefined : following))]);
  } catch (error) {
    const isGone = await existingJob(session, job.name).then(
      () => false,
      (why) => why instanceof Unavailable,
    );
    if (!isGone) part();
    if (interrupted.aborted) return interrupted.reason as number;
    throw error;
  } finally {
    parted.abort();
    await Promise.allSettled([copying, following]);
  }
  if (status === undefined) part();
  const lack = status === undefined ? undefined : lackOf(job, copies);
  if (lack && status === 0) throw new Unavailable(lack);
  if (lack) note(lack);
  return status ?? 0;
}

/** What is missing from the results of a job that has ended. */
function lackOf({ name, download }: Submitted, { hasFetched, replacedHosts }: Copies): string | undefined {
  if (!download) return undefined;
  if (!hasFetched) return `job/${name} has ended, so ${download} can no longer be fetched`;
  if (replacedHosts.length === 0) return undefined;
  return `any ${download} of ${someOf(replacedHosts)} was lost, since its pod was replaced after the command had ended`;
}

function waysOn({ namespace }: Session, { name, download }: Submitted, flags: Flags, { hasStarted }: Copies): string[] {
  const { kubeconfig, context, as, asGroup = [] } = flags;
  const options = [...Object.entries({ kubeconfig, context, as }), ...asGroup.map((group) => ['as-group', group])];
  const given = options.flatMap(([flag, value]) => (value ? `--${flag} ${forShell(value)}` : []));
  const where = [`-n ${namespace}`, ...given].join(' ');
  const upload = flags.upload === undefined || hasStarted ? '' : ` --upload ${forShell(flags.upload)}`;
  const attaching = `${PROGRAM_NAME} submit ${name} --attach${upload} ${where}`;
  const following = `${PROGRAM_NAME} logs ${name} -f ${where}`;
  return [
    `jobssh: job/${name} stays in the cluster.`,
    ...(upload || download
      ? [`  Attach again:  ${attaching}`, `  Only watch:    ${following}`]
      : [`  Attach again:  ${following}`]),
    `  Delete it:     kubectl delete job ${name} ${where}`,
  ];
}
