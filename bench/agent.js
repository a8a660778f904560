// What the agent costs, beside the shell scripts of 0.3.0. A change of release is slow, so there is only one.
// No job here has an annotation that 0.3.0 lacks: each gets the agent by its command.
import { setTimeout as sleep } from 'node:timers/promises';
import { indexedJob } from '../test/support/jobs.js';
import { create, newNamespace } from '../test/support/kube.js';
import { running } from '../test/support/pods.js';
import { range } from '../test/support/shell.js';
import { CPU, cpuOf, memoryOf, numbersFrom } from './cgroup.js';
import { underRelease } from './earlier-release.js';
import { median, show } from './figures.js';
import { costOfRun } from './many-names.js';
import { STAMP, removeJob, retryTimes, stamps } from './recovery.js';
import { byHand, prepareByHand, secondsToComplete, withRun } from './whole-jobs.js';

const EARLIER = '0.3.0';
const [SETTLE_SECONDS, IDLE_SECONDS] = [3, 60];
const [ROUNDS, STARTS, RETRIES] = [3, 5, 5];
const [HOSTS, PODS] = [1000, 32];
/** 4 MB from each host. */
const LINES = 50_000;

const underRun = (script) => ({ container: { command: ['/etc/jobssh/run', 'sh', '-c', script] } });

/** The worker's container has run, sshd, and the leader's login. The CPU is in milliseconds a minute. */
async function idleCost(worker) {
  await sleep(SETTLE_SECONDS * 1000);
  const memory = await memoryOf(worker);
  const [before, after] = await numbersFrom(worker, `${CPU}; cpu; sleep ${IDLE_SECONDS}; cpu`);
  return { ...memory, cpu: ((after - before) / 1000) * (60 / IDLE_SECONDS) };
}

/** The milliseconds of CPU, in all pods and with the logins, that `relay` takes to bring every pod's lines to the first. */
async function relayCost(pods, relay, rounds) {
  const costs = [];
  for (const round of range(rounds)) {
    const before = await cpuOf(pods);
    const [lines] = await numbersFrom(pods[0], `${relay} seq -f %079g ${LINES} | wc -l`);
    if (lines !== LINES * pods.length) throw new Error(`${relay} gave ${lines} lines in round ${round}`);
    costs.push((await cpuOf(pods)) - before);
  }
  return median(costs);
}

async function inTwoPods(namespace, rounds) {
  const pod = underRun(`${STAMP('start')}; exec sleep infinity`);
  // A file's pages are charged to the container that first reads them, so another job goes first.
  await secondsToComplete(namespace, indexedJob('first', {}, { pod: underRun('true') }));
  await create(namespace, indexedJob('two', {}, { pod }));
  await stamps(namespace, 'two', 'start', 1);
  const pods = await running(namespace, 'two', 2);
  const figures = {
    idle: await idleCost(pods[1]),
    each: await relayCost(pods, '/etc/jobssh/each', rounds),
    pdsh: await relayCost(pods, 'pdsh -R ssh -w two-0,two-1', rounds),
  };
  await removeJob(namespace, 'two');
  return figures;
}

/** The seconds from creating a job of one pod until its command starts. */
async function toolkitStart(namespace) {
  const times = [];
  for (const name of range(STARTS).map((round) => `toolkit${round}`)) {
    const created = Date.now();
    const options = { toolkit: 'true', 'key-type': 'ecdsa' };
    await create(namespace, indexedJob(name, options, { replicas: 1, pod: underRun(STAMP('start')) }));
    const [started] = await stamps(namespace, name, 'start', 1);
    times.push((started - created) / 1000);
    await removeJob(namespace, name);
  }
  return median(times);
}

/** `slowRounds` is for the measures that take the earlier release long. */
async function measure(slowRounds, alsoByHand) {
  const namespace = await newNamespace();
  const figures = {
    ...(await inTwoPods(namespace, slowRounds)),
    leader: await costOfRun(namespace, HOSTS),
    retry: median(await retryTimes(namespace, 'in-place', { retries: `${RETRIES}` }, RETRIES)),
    toolkit: await toolkitStart(namespace),
  };
  if (alsoByHand) await prepareByHand(namespace);
  const [whole, handMade] = [[], []];
  for (const round of range(slowRounds)) {
    whole.push(await secondsToComplete(namespace, withRun(`run${round}`, PODS)));
    if (alsoByHand) handMade.push(await secondsToComplete(namespace, byHand(`hand${round}`, PODS)));
  }
  return { ...figures, whole: median(whole), byHand: median(handMade) };
}

export async function agent() {
  const now = await measure(ROUNDS, true);
  const before = await underRelease(EARLIER, () => measure(1, false));
  const compare = (measured, unit, pick) => show(measured, pick(now), unit, { [EARLIER]: pick(before) });
  compare("an idle worker's working set", 'MiB', ({ idle }) => idle.workingSet);
  compare('  its anonymous memory', 'MiB', ({ idle }) => idle.anonymous);
  compare("  its processes' proportional set size", 'MiB', ({ idle }) => idle.proportional);
  compare(`  its CPU a minute (over ${IDLE_SECONDS} s)`, 'ms', ({ idle }) => idle.cpu);
  compare(`the leader's CPU for run, 1,000 names (median of ${ROUNDS})`, 'ms', ({ leader }) => leader.cpu);
  compare('  from its start to its end', 'ms', ({ leader }) => leader.time);
  compare(`from a failure to the next start (median of ${RETRIES})`, 'ms', ({ retry }) => retry * 1000);
  compare(`from a toolkit job to its command (median of ${STARTS})`, 's', ({ toolkit }) => toolkit);
  const once = `${EARLIER}, once`;
  show(`apply to Complete, ${PODS} pods, no toolkit (median of ${ROUNDS})`, now.whole, 's', {
    'by hand': now.byHand,
    [once]: before.whole,
  });
  show(`CPU for each with 8 MB of output (median of ${ROUNDS})`, now.each, 'ms', {
    pdsh: now.pdsh,
    [once]: before.each,
  });
}
