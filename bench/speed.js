import { generateKeyPair } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { list, pathTo, request } from '../test/support/kube.js';
import { eventually, inParallel, range } from '../test/support/shell.js';
import { median, quantile, race, show, timed } from './figures.js';
import { withFirstRelease } from './first-release.js';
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

/** This tree and 0.1.0, each with a namespace that the other leaves alone. */
async function sideBySide(measure) {
  const subject = await viaJobssh();
  const replica = await startJobssh(256, { args: [`--namespaces=${subject.namespace}`] });
  await withFirstRelease((first) => measure({ ...subject, replica }, first));
}

export function latency({ withVolcano }) {
  return sideBySide(async (...releases) => {
    const subjects = [...releases, await floor(), ...(withVolcano ? [await viaVolcano()] : [])];
    const works = subjects.map((subject) => (round) => timeOne(subject, `j${round}`));
    const [ours, first, lowest, volcano] = await race(40, works, () => sleep(1000));
    const baselines = { floor: lowest, '0.1.0': first, Volcano: volcano };
    show('job to Secret, RSA, one at a time (median of 40)', ours, 'ms', baselines);
    show('  the same with 0.1.0', first, 'ms', { floor: lowest });
  });
}

/** As for someone who runs one job at a time: the namespace's Secret of scripts has gone, and is written again first. */
export function alone() {
  return sideBySide(async (...releases) => {
    const subjects = [...releases, await floor()];
    const works = subjects.map((subject) => (round) => timeOne(subject, `j${round}`));
    const [ours, first, lowest] = await race(15, works, async (index) => {
      const { namespace } = subjects[index];
      await sleep(500);
      await request('DELETE', pathTo('pytorchjobs', namespace, undefined, 'kubeflow.org/v1'));
      await eventually(async () => (await list('secrets', namespace)).length === 0);
      await sleep(500);
    });
    show("the same for a namespace's only job (median of 15)", ours, 'ms', { floor: lowest, '0.1.0': first });
  });
}

export function burst({ withVolcano }) {
  return sideBySide(async (subject, firstRelease) => {
    const lowest = await rested(await floor(), 200);
    const volcano = withVolcano ? await rested(await viaVolcano(), 200) : undefined;
    const ours = await rested(subject, 200);
    // Each refills its pool of keys afterwards, which must not take the cores from the other.
    await subject.replica.stop();
    const first = await rested(firstRelease, 200);
    show('200 RSA jobs, keys made ahead', ours, 'jobs/s', { floor: lowest, '0.1.0': first, Volcano: volcano });
    show('  the same with 0.1.0', first, 'jobs/s', { floor: lowest });
  });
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
  const lowest = await rested(await floor(), 1000);
  const before = cpuOf(replica);
  show('1,000 ECDSA jobs', await rested(await viaJobssh(options), 1000), 'jobs/s', { floor: lowest });
  show("  jobssh's CPU for a job", cpuOf(replica) - before, 'ms');
}
