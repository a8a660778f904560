// The course of `submit` once the Job exists: the store, the upload, the log, and the results.
import { Unavailable } from '../inspect/errors.js';
import { historyIn } from '../inspect/history.js';
import { commandStatus } from '../inspect/leader.js';
import { fetchedOf } from '../inspect/store.js';
import { messageOf } from '../kube/errors.js';
import { StoreGone } from '../remote/store/locate.js';
import { PROGRAM_NAME, forShell } from './arguments.js';
import { followJob } from './logs.js';
import { note } from './progress.js';
import type { Session, SessionFlags } from './session.js';
import { CLOSED_PIPE } from './signals.js';
import { isLeader, stateOfJob, stillRuns } from './submit-await.js';
import { deleteJob } from './submit-create.js';
import { Fetcher, NothingToFetch } from './submit-fetch.js';
import { JobGone, currentJob, outcomeOf, uploadOf, type Submitted } from './submit-marks.js';
import { makeStore, storeReplaced, supplyStore } from './submit-store.js';
import { printError } from './terminal.js';

interface Flags extends SessionFlags {
  upload?: string;
  detach?: boolean;
}

/** If it parts from a job that has not ended or not been fetched, it says how to go on. */
export async function followAndCopy(
  session: Session,
  job: Submitted,
  flags: Flags,
  interrupted: AbortSignal,
): Promise<number> {
  process.exitCode = CLOSED_PIPE;
  const { object, takesUpload, download } = job;
  const needsStore = (takesUpload || !!download) && !outcomeOf(object) && !fetchedOf(object);
  let lacksUpload = takesUpload && uploadOf(object) === undefined;
  // Otherwise the results may wait in the pods, and a store that is down must not keep them there.
  const storeComesFirst = needsStore && (job.isNew || lacksUpload || flags.detach);
  let storePod: string | undefined;
  try {
    if (storeComesFirst) {
      await makeStore(session, job, interrupted);
      storePod = await supplyStore(session, job, interrupted);
      lacksUpload = false;
    }
    if (!flags.detach) return await follow(session, job, needsStore, storePod, interrupted);
    printError(...reattachHints(job, flags, false));
    return 0;
  } catch (error) {
    const now = await currentJob(session, job).catch((why: unknown) => (why instanceof JobGone ? undefined : object));
    if (now && job.isNew && storeComesFirst && !storePod) {
      // Its log has the reason, and goes with it.
      if (outcomeOf(now)) await followJob(session, `job/${job.name}`, interrupted).catch(Boolean);
      await deleteJob(session, now).then(
        () => note(`deleted job/${job.name}, which cannot run without its store`),
        (why: unknown) =>
          printError(`warning: cannot delete it: ${messageOf(why)}`, ...reattachHints(job, flags, true)),
      );
    } else if (now && !(error instanceof NothingToFetch)) printError(...reattachHints(job, flags, lacksUpload));
    if (interrupted.aborted) return interrupted.reason as number;
    throw error;
  }
}

async function follow(
  session: Session,
  job: Submitted,
  needsStore: boolean,
  storePod: string | undefined,
  interrupted: AbortSignal,
): Promise<number> {
  const { name, download } = job;
  const parted = new AbortController();
  const signal = AbortSignal.any([interrupted, parted.signal]);
  const following = followJob(session, `job/${name}`, signal).catch(async (error: unknown) => {
    // The store knows how a job has ended of which the pods tell nothing.
    if (download && error instanceof Unavailable && outcomeOf(await currentJob(session, job))) return undefined;
    throw error;
  });
  const ending = download ? new Fetcher(session, { ...job, download }, signal).toTheEnd(following) : following;
  const supplying = needsStore ? keepSupplied(session, job, storePod, signal) : Promise.resolve();
  try {
    return (await Promise.race([ending, ...[following, supplying].map((task) => task.then(() => ending))])) ?? 1;
  } finally {
    parted.abort();
    await Promise.allSettled([following, ending, supplying]);
  }
}

/** Sees to it that the store is there and has the upload. `pod` is the store's, if that has been seen already. */
async function keepSupplied(
  session: Session,
  job: Submitted,
  pod: string | undefined,
  signal: AbortSignal,
): Promise<void> {
  try {
    if (!pod) await makeStore(session, job, signal);
    for (pod ??= await supplyStore(session, job, signal); job.upload; pod = await supplyStore(session, job, signal))
      await storeReplaced(session, job, pod, signal);
  } catch (error) {
    // A store with no download goes by itself when the command ends.
    if (signal.aborted || error instanceof StoreGone) return;
    if (!(await hasStarted(session, job))) throw error;
    note(`a pod that is replaced cannot go on: ${messageOf(error)}`);
  }
}

async function hasStarted(session: Session, job: Submitted): Promise<boolean> {
  const { object, pods } = await stateOfJob(session, job);
  if (outcomeOf(object) || pods.some((pod) => commandStatus(pod)?.state?.terminated?.exitCode === 0)) return true;
  const running = pods.filter(stillRuns);
  const pod = running.find(isLeader) ?? running[0];
  return !!pod && (await historyIn(session, pod))?.starts !== 0;
}

function reattachHints(job: Submitted, flags: Flags, lacksUpload: boolean): string[] {
  const { name, namespace, takesUpload, download } = job;
  const { kubeconfig, context, as, asGroup = [] } = flags;
  const options = [...Object.entries({ kubeconfig, context, as }), ...asGroup.map((group) => ['as-group', group])];
  const given = options.flatMap(([flag, value]) => (value ? `--${flag} ${forShell(value)}` : []));
  const where = [`-n ${namespace}`, ...given].join(' ');
  const upload = flags.upload !== undefined && lacksUpload ? ` --upload ${forShell(flags.upload)}` : '';
  const attaching = `${PROGRAM_NAME} submit ${name} --attach${upload} ${where}`;
  const following = `${PROGRAM_NAME} logs ${name} -f ${where}`;
  return [
    `jobssh: job/${name} stays in the cluster.`,
    ...(takesUpload || download
      ? [`  Attach again:  ${attaching}`, `  Only watch:    ${following}`]
      : [`  Attach again:  ${following}`]),
    `  Delete it:     kubectl delete job ${name} ${where}`,
  ];
}
