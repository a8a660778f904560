import { generateKeyPair } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { pathTo, request } from '../test/support/kube.js';
import { inParallel, range } from '../test/support/shell.js';
import { median, quantile, race, show, timed } from './figures.js';
import { benchJob, floor, startJobssh, viaJobssh, viaVolcano } from './subjects.js';

const CLIENTS = 16;

export function timeOne({ submit, seen }, name) {
  return timed(() => Promise.all([submit(name), seen(name)]));
}

/** Jobs a second, from the first job sent to the last Secret seen. */
export async function rate({ submit, seen }, count) {
  const names = range(count).map((index) => `j${index}`);
  const ms = await timed(() => Promise.all([inParallel(names, CLIENTS, submit), ...names.map(seen)]));
  return (count * 1000) / ms;
}

/** A rate, after the cluster has had time to finish what came before. */
async function rested(subject, count) {
  await sleep(5000);
  return rate(subject, count);
}

export async function latency({ withVolcano }) {
  await startJobssh();
  const subjects = [await viaJobssh(), await floor(), ...(withVolcano ? [await viaVolcano()] : [])];
  const works = subjects.map((subject) => (round) => timeOne(subject, `j${round}`));
  const [ours, lowest, volcano] = await race(40, works, () => sleep(1000));
  show('job to Secret, RSA, one at a time (median of 40)', ours, 'ms', { floor: lowest, Volcano: volcano });
}

export async function burst({ withVolcano }) {
  await startJobssh();
  const lowest = await rested(await floor(), 200);
  const volcano = withVolcano ? await rested(await viaVolcano(), 200) : undefined;
  const ours = await rested(await viaJobssh(), 200);
  show('200 RSA jobs, keys made ahead', ours, 'jobs/s', { floor: lowest, Volcano: volcano });
}

/** Seconds of CPU that a process has used. Linux counts them in hundredths. */
function cpuOf({ child }) {
  const fields = readFileSync(`/proc/${child.pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

/** RSA keys a second that Node makes on all cores with nothing else to do: no controller in Node can do better. */
async function keyRate() {
  const make = () => promisify(generateKeyPair)('rsa', { modulusLength: 2048 });
  return 200_000 / (await timed(() => inParallel(range(200), availableParallelism(), make)));
}

export async function sustained({ withVolcano }) {
  const replica = await startJobssh(0);
  const keysAlone = await keyRate();
  const lowest = await rested(await floor(), 1000);
  const volcano = withVolcano ? await rested(await viaVolcano(), 1000) : undefined;
  const subject = await viaJobssh();
  const dryRun = `${pathTo('pytorchjobs', subject.namespace, undefined, 'kubeflow.org/v1')}?dryRun=All`;
  const admissions = async (goOn) => {
    const times = [];
    for (; goOn(times); await sleep(100)) times.push(await timed(() => request('POST', dryRun, benchJob('x'))));
    return times;
  };
  await sleep(5000);
  const idle = await admissions((times) => times.length < 50);
  const before = cpuOf(replica);
  let ours;
  const [busy] = await Promise.all([admissions(() => !ours), rate(subject, 1000).then((result) => (ours = result))]);
  show('1,000 RSA jobs, no keys made ahead', ours, 'jobs/s', {
    floor: lowest,
    Volcano: volcano,
    'keys alone': keysAlone,
  });
  show('  cores that jobssh used', ((cpuOf(replica) - before) * ours) / 1000, 'cores');
  show('  a dry-run job meanwhile (median)', median(busy), 'ms', { idle: median(idle) });
  show('  a dry-run job meanwhile (99th percentile)', quantile(busy, 0.99), 'ms');
}

export async function ecdsa() {
  const options = { 'key-type': 'ecdsa' };
  const replica = await startJobssh(0);
  const lowest = await rested(await floor(options), 1000);
  const before = cpuOf(replica);
  show('1,000 ECDSA jobs', await rested(await viaJobssh(options), 1000), 'jobs/s', { floor: lowest });
  show("  jobssh's CPU for a job", cpuOf(replica) - before, 'ms');
}
