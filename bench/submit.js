// From submit to the results, beside 0.3.0, which has no store. And what the store takes in memory.
import { randomBytes } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, readlinkSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { IMAGE } from '../test/support/jobs.js';
import { newNamespace } from '../test/support/kube.js';
import { must, range } from '../test/support/shell.js';
import { underRelease } from './earlier-release.js';
import { median, show, timed } from './figures.js';
import { removeJob } from './recovery.js';

const EARLIER = '0.3.0';
const [PODS, ROUNDS, MEGABYTES, FILES] = [2, 5, 200, 100_000];
const STORE_LIMIT_MIB = 32;
const SAMPLE_MS = 100;
/** The upload goes to every host, and comes back from one. */
const COMMAND = ['sh', '-c', 'mv in out'];

/** A folder whose directory `in` has so many files, of so many bytes in all. */
function folderWith(home, count, bytes) {
  const folder = mkdtempSync(join(home, 'folder-'));
  for (const index of range(count)) {
    const directory = join(folder, 'in', `${Math.floor(index / 1000)}`);
    mkdirSync(directory, { recursive: true });
    writeFileSync(join(directory, `${index}`), randomBytes(bytes / count));
  }
  return folder;
}

async function secondsToResults(program, namespace, name, cwd) {
  const flags = ['-n', namespace, '--image', IMAGE, '--pods', `${PODS}`, '--upload', '.', '--download', 'out'];
  const ms = await timed(() => must(process.execPath, [program, 'submit', name, ...flags, '--', ...COMMAND], { cwd }));
  await must('diff', ['-r', 'in', `out/${name}-0`], { cwd });
  rmSync(join(cwd, 'out'), { recursive: true });
  await removeJob(namespace, name);
  return ms / 1000;
}

/** The first job of each namespace is not counted, since it waits for the scripts' Secret. */
async function measure(program, folders) {
  const namespace = await newNamespace();
  await secondsToResults(program, namespace, 'first', folders[0]);
  const times = folders.map(() => []);
  for (const round of range(ROUNDS))
    for (const [index, folder] of folders.entries())
      times[index].push(await secondsToResults(program, namespace, `job${round}x${index}`, folder));
  return times.map(median);
}

/** Empty for a process that has ended. */
function procFile(pid, name, read = readFileSync) {
  try {
    return read(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

/**
 * The proportional set size of the store's processes, in MiB. It is read from outside, since an exec would count. The
 * cgroup's usage would include the data, since the test cluster's emptyDirs are in memory.
 */
function storeMemory() {
  const pids = readdirSync('/proc').filter(Number);
  const stores = pids.filter((pid) => procFile(pid, 'cmdline').endsWith('/store.js\0serve\0'));
  const containerOf = (pid) => procFile(pid, 'ns/pid', readlinkSync);
  // Another store on this machine would count too, so the figure is never too low.
  const containers = stores.map(containerOf).filter(Boolean);
  const own = pids.filter((pid) => containers.includes(containerOf(pid)));
  // An exec begins as a copy of the runtime.
  const sizes = own
    .filter((pid) => !procFile(pid, 'comm').startsWith('runc'))
    .map((pid) => Number(/^Pss: +(\d+)/m.exec(procFile(pid, 'smaps_rollup'))?.[1] ?? 0));
  return sizes.reduce((sum, kib) => sum + kib / 1024, 0);
}

async function peakOfStore(program, folder) {
  let peak = 0;
  const sampler = setInterval(() => (peak = Math.max(peak, storeMemory())), SAMPLE_MS);
  await secondsToResults(program, await newNamespace(), 'sampled', folder).finally(() => clearInterval(sampler));
  if (peak === 0) throw new Error('no store was seen');
  return peak;
}

export async function submit() {
  const [home, program] = [mkdtempSync(join(tmpdir(), 'jobssh-bench-')), resolve('dist/jobssh.js')];
  try {
    const folders = [folderWith(home, 10, 10_000), folderWith(home, 10, MEGABYTES * 1e6)];
    const now = await measure(program, folders);
    const before = await underRelease(EARLIER, (tree) => measure(join(tree, 'dist/jobssh.js'), folders));
    show(`from submit to a small job's results (median of ${ROUNDS})`, now[0], 's', { [EARLIER]: before[0] });
    show(`  with ${MEGABYTES} MB each way`, now[1], 's', { [EARLIER]: before[1] });
    const small = await peakOfStore(program, folders[0]);
    const large = await peakOfStore(program, folderWith(home, FILES, 1e9));
    show("the store's peak memory, 1 GB in 100,000 files", large, 'MiB', {
      'a small job': small,
      'the target': STORE_LIMIT_MIB,
    });
  } finally {
    rmSync(home, { recursive: true });
  }
}
