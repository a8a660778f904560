import { checkInstallation, type Finding } from '../inspect/installation.js';
import { jobOf, statusOf } from '../inspect/job-status.js';
import { planLogins, tryLogins } from '../inspect/logins.js';
import { obstaclesIn } from '../jobs/obstacles.js';
import { UsageError } from './errors.js';
import { factsAbout, problemLine, unseenLines, withSession, type Session, type SessionFlags } from './session.js';
import { paint, print } from './terminal.js';

interface Flags extends SessionFlags {
  pod?: string;
  parallel?: string;
}

export async function doctor(argument: string | undefined, flags: Flags): Promise<number> {
  const parallel = Number(flags.parallel);
  if (!Number.isInteger(parallel) || parallel < 1 || parallel > 64)
    throw new UsageError('--parallel must be a number from 1 to 64');
  return withSession(flags, async (session) => {
    const { api, namespace, unseen } = session;
    const findings =
      argument === undefined
        ? await checkInstallation(api, namespace, unseen, new Date())
        : await checkJob(session, argument, flags.pod, parallel);
    if (!findings) return 1;
    print(
      ...findings.map((each) => (typeof each === 'string' ? `${paint('green', 'ok')}: ${each}` : problemLine(each))),
      ...unseenLines(session),
    );
    if (findings.length === 0) throw new UsageError('nothing could be checked with your permissions');
    return findings.every((each) => typeof each === 'string') ? 0 : 1;
  });
}

async function checkJob(
  session: Session,
  argument: string,
  pod: string | undefined,
  parallel: number,
): Promise<Finding[] | undefined> {
  const facts = await factsAbout(session, argument);
  if (!facts) return undefined;
  const job = jobOf(facts);
  if ('problem' in job) return [job];
  if (job.phase === 'finished') return ['the job has finished, so there is no login to try'];
  if (!facts.pods)
    throw new UsageError(`you may not read pods in namespace ${job.namespace}, so no login can be tried`);
  const { problems, pods = [] } = statusOf(facts, new Date());
  const plan = planLogins(job, facts.pods, pod);
  if (!plan && pod !== undefined) throw new UsageError(`the job has no running pod ${pod} that holds the keys`);
  if (!plan) {
    const stuck = pods.find(({ reason }) => reason !== undefined);
    const cause = `${stuck ? `pod ${stuck.name} is in ${stuck.reason} and ` : ''}no pod with the keys is running`;
    const fix = stuck
      ? `see kubectl describe -n ${job.namespace} pod/${stuck.name}, and the log of the container that it names`
      : `see kubectl describe -n ${job.namespace} ${job.kind.plural}.${job.kind.group}/${job.name}, and its pods' logs`;
    return [...problems, { problem: `${cause}, so no login can be tried`, fix }];
  }
  const total = plan.peers.size;
  const failures = await tryLogins(session.config, plan, parallel, progress(plan.from.pod, total));
  if (failures.length === 0) return [...problems, `${plan.from.pod} logs in to ${total} of ${total} hosts`];
  const obstacles = obstaclesIn(job, job.kind.read(facts.object, job.name));
  return [...problems, ...obstacles, ...failures];
}

/** One line that is rewritten on a terminal; elsewhere a line for each tenth. */
function progress(pod: string, total: number): (done: number) => void {
  const { stderr } = process;
  stderr.write(`Trying ${total} ${total === 1 ? 'login' : 'logins'} from pod ${pod}\n`);
  let tenths = 0;
  return (done) => {
    if (stderr.isTTY) stderr.write(done < total ? `${done}/${total}\r` : `${' '.repeat(12)}\r`);
    else if (Math.floor((done * 10) / total) > tenths) stderr.write(`${done}/${total}\n`);
    tenths = Math.floor((done * 10) / total);
  };
}
