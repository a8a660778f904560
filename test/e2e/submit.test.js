import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parse } from 'yaml';
import { NO_SSH, imageWith } from '../support/images.js';
import { IMAGE } from '../support/jobs.js';
import { create, disappears, get, list, newNamespace, pathTo, request } from '../support/kube.js';
import { logShows, running, sh } from '../support/pods.js';
import { eventually, must, run, scratch } from '../support/shell.js';
import { useInstalledJobssh } from './installed.js';

useInstalledJobssh();
const home = scratch();
const env = { PATH: `${home}/prefix/bin:${process.env.PATH}` };
let namespace;

// The cluster's network has no registry, so npm installs the packed files without the libraries that they bundle.
beforeAll(async () => {
  namespace = await newNamespace();
  const install = `mkdir "$0/source" && cp -r package.json dist "$0/source" && cd "$0/source" && npm pkg delete scripts dependencies
    npm install --global --offline --no-audit --prefix "$0/prefix" "./$(npm pack --silent)"`;
  await must('sh', ['-ec', install, home]);
});

function folderWith(name, files) {
  for (const [file, text] of Object.entries({ '.gitignore': '*.secret\n', 'a.secret': '', ...files })) {
    mkdirSync(dirname(join(home, name, file)), { recursive: true });
    writeFileSync(join(home, name, file), text, { mode: 0o755 });
  }
  return join(home, name);
}

const plugin = (cwd, command, ...args) => run('kubectl', ['jobssh', command, '-n', namespace, ...args], { cwd, env });
const read = (...path) => readFileSync(join(...path), 'utf8');

function evict({ metadata: { name } }) {
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } };
  return request('POST', `${pathTo('pods', namespace, name)}/eviction`, eviction);
}

const SIM = `#!/usr/bin/python3
import os, socket, sys
from mpi4py import MPI
world = MPI.COMM_WORLD
total = world.allreduce(int(open('input/number').read()) * (world.rank + 1))
if world.rank < 3:
    os.makedirs('out', exist_ok=True)
    open('out/sum', 'w').write(f'{socket.gethostname()} {total}')
else:
    os.rmdir('out')
if world.rank == 0: print(total, sorted(os.listdir()), sys.argv[1:], os.environ['TEXT'])
`;

test('a folder goes to four pods with no OpenSSH, MPI runs, and its results come back', async () => {
  const folder = folderWith('sim', {
    sim: SIM,
    'input/number': '7',
    'out/sim-1/sum': 'an earlier run',
    'out/other-0/sum': 'another job',
  });
  const image = await imageWith('no-ssh', NO_SSH);
  const flags = ['--image', image, '--pods', '4', '--launcher', 'openmpi', '--upload', '.', '--download', 'out'];
  const args = ['sim', ...flags, '-e', 'TEXT=$(JOBSSH_JOB)', '--', 'mpirun', './sim', '$(TEXT) $$'];
  const { code, stdout, stderr } = await plugin(folder, 'submit', ...args);
  expect({ code, stdout, stderr }).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("70 ['.gitignore', 'input', 'out', 'sim'] ['$(TEXT) $$'] $(JOBSSH_JOB)\n"),
  });
  expect(stderr).toMatch(/^jobssh: the upload is \d+ B in 3 files, without a\.secret, out\/other-0, out\/sim-1\n/);
  expect(stderr).toContain('overwriting out/sim-1/sum\n');
  expect(stderr).toContain('fetched out from 3 hosts into out/HOST; there is none on sim-3\n');
  const hosts = readdirSync(join(folder, 'out'));
  expect(hosts.map((host) => read(folder, 'out', host, 'sum'))).toEqual([
    'another job',
    'sim-0 70',
    'sim-1 70',
    'sim-2 70',
  ]);
  await eventually(async () => (await get('jobs', namespace, 'sim')).status.succeeded === 4);
  expect(await plugin(folder, 'submit', ...args)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('the name sim is taken'),
  });
});

test("edited YAML, Ctrl-C and a failed download all end in a failed command's results and status", async () => {
  const script = 'mkdir out; id -u >>out/ran; echo started; until [ -e go ]; do sleep 0.2; done; exit 3';
  const folder = folderWith('edited', { 'job.sh': script });
  const flags = ['--image', IMAGE, '--upload', '.', '--download', 'out', '--dry-run', '-o', 'yaml'];
  const job = parse((await plugin(folder, 'submit', 'edited', ...flags, '--', 'sh', 'job.sh')).stdout);
  job.spec.template.spec.containers[0].securityContext = { runAsUser: 54_321, readOnlyRootFilesystem: true };
  await create(namespace, job);

  const args = ['jobssh', 'submit', 'edited', '-n', namespace, '--attach', '--upload', '.'];
  const child = spawn('kubectl', args, { cwd: folder, env: { ...process.env, ...env } });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  await eventually(() => expect(output).toMatch(/^started$/m));
  child.kill('SIGINT');
  expect((await once(child, 'close'))[0]).toBe(130);
  expect(output).toMatch(/kubectl jobssh submit edited --attach .*-n [^]*kubectl delete job edited -n /);

  await sh((await running(namespace, 'edited', 1))[0], 'touch go');
  mkdirSync(join(folder, 'out/edited-0/ran'), { recursive: true });
  expect(await plugin(folder, 'submit', 'edited', '--attach')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/error: the command exited with 3, but the download of out failed .* try again\n$/),
  });
  rmSync(join(folder, 'out'), { recursive: true });
  expect(await plugin(folder, 'submit', 'edited', '--attach')).toMatchObject({ code: 3 });
  expect(read(folder, 'out/edited-0/ran')).toBe('54321\n');
  await eventually(async () => (await get('jobs', namespace, 'edited')).status.failed === 1);
  expect(await list('pods', namespace, 'job-name=edited')).toHaveLength(1);
});

test("a retried leader's results are fetched too, and those that are missing or went with a pod are not passed over", async () => {
  const script = `mkdir -p out; echo $JOBSSH_ATTEMPT >out/attempt; ssh again-1 'mkdir -p /upload/out'; [ $JOBSSH_ATTEMPT = 1 ]`;
  const folder = folderWith('again', { 'job.sh': script });
  const flags = ['--image', IMAGE, '--pods=2', '--upload=.', '--download=out', '--dry-run', '-o', 'json'];
  const jobWith = async (name, ...command) =>
    JSON.parse((await plugin(folder, 'submit', name, ...flags, '--', ...command)).stdout);
  const retried = async () => {
    const job = await jobWith('again', 'sh', 'job.sh');
    await create(namespace, { ...job, spec: { ...job.spec, backoffLimit: 1 } });
    expect(await plugin(folder, 'submit', 'again', '--attach', '--upload=.')).toMatchObject({ code: 0 });
    expect(read(folder, 'out/again-0/attempt')).toBe('1\n');
  };
  const replaced = async () => {
    const job = await jobWith('late', '/etc/jobssh/each', 'mkdir', 'out');
    job.spec.template.spec.containers[0].env.shift();
    await create(namespace, job);
    const [leader, worker] = await running(namespace, 'late', 2);
    await logShows(leader, 'each succeeded');
    await evict(worker);
    await disappears('pods', namespace, worker.metadata.name);
    await running(namespace, 'late', 2);
    expect(await plugin(folder, 'submit', 'late', '--attach')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/fetched out from 1 host[^]*error: any out of late-1 was lost/),
    });
  };
  const mistyped = async () =>
    expect(await plugin(folder, 'submit', 'typo', '--image', IMAGE, '--download=otu', '--', 'true')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/no host has otu.* kubectl jobssh cp -n \S+ typo:PATH DIR\n$/),
    });
  await Promise.all([retried(), replaced(), mistyped()]);
}, 300_000);

test('a replaced leader gets the upload from a peer, and with no peer that has it the job fails', async () => {
  const folder = folderWith('kept', { note: 'uploaded\n', 'job.sh': 'cat note; echo changed >note; exec sleep 600' });
  const flags = ['--image', IMAGE, '--pods=2', '--upload=.', '--detach'];
  expect(
    await plugin(folder, 'submit', 'kept', ...flags, '--', '/etc/jobssh/each', '--fail-fast', 'sh', 'job.sh'),
  ).toMatchObject({
    code: 0,
  });
  rmSync(folder, { recursive: true });
  const [first] = await running(namespace, 'kept', 2);
  await logShows(first, /^kept-1: uploaded$/m);
  await eventually(async () => (await plugin(home, 'exec', 'kept', '--', 'grep', 'changed', 'note')).code === 0);
  await evict(first);
  const pods = await running(namespace, 'kept', 2);
  await logShows(pods[0], /^kept-0: uploaded$/m);
  await logShows(pods[0], /^kept-1: changed$/m);

  // If both pods were evicted, the new ones would look like a new job's, and wait for an upload.
  await sh(pods[0], 'rm -r /etc/jobssh-stage/upload');
  await evict(pods[1]);
  const { code, stdout } = await plugin(home, 'logs', 'kept', '-f');
  expect([code, stdout]).toEqual([1, expect.stringContaining('no host has the upload any more')]);
}, 300_000);

test('an image that cannot be pulled ends the command, and pods do not wait for an upload for ever', async () => {
  const folder = folderWith('never', {});
  const flags = ['--upload=.', '--annotation=wait-timeout=15s'];
  const printed = await plugin(
    folder,
    'submit',
    'unfed',
    '--image',
    IMAGE,
    ...flags,
    '--dry-run',
    '-o',
    'json',
    '--',
    'true',
  );
  await create(namespace, JSON.parse(printed.stdout));
  const [unpulled, unfed] = await Promise.all([
    plugin(folder, 'submit', 'unpulled', '--image=test.local/absent:1', ...flags, '--detach', '--', 'true'),
    plugin(folder, 'logs', 'unfed', '-f'),
  ]);
  expect(unpulled).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/error: .*cannot pull the image test.local\/absent:1/),
  });
  expect(unfed).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('no host has the upload, and none came within 15s'),
  });
});
