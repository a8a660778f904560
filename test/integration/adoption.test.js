import { installCrds } from '../support/crds.js';
import { STOCK_SSHD, mpiJob, suspendedJob, unannotated, volcanoJob } from '../support/jobs.js';
import { appears, apply, create, get, kubectl, list, newNamespace, patch, secretWith } from '../support/kube.js';
import { mpiWorker } from '../support/mpi-operators.js';
import { ownedBy } from '../support/operators.js';
import { allLogs, stopReplicas, useJobssh } from '../support/replica.js';
import { eventually, jobssh, run } from '../support/shell.js';
import { runVolcano, volcanoPod } from '../support/volcano.js';

beforeAll(() => installCrds('vcjob', 'mpijob'));
useJobssh({ defaults: { 'key-type': 'ecdsa' } });

const ADOPT = 'jobssh.dev/adopt';
const pod = { container: { command: STOCK_SSHD } };
const volcano = (name, plugins = { mpi: ['--master=mpimaster'] }) =>
  unannotated(volcanoJob(name, {}, { plugins, pod }));
const mpi = (name, spec) =>
  unannotated(mpiJob(name, {}, { launcher: { container: { command: ['mpirun', './sim'] } }, ...spec }));
const withAnnotations = (job, annotations) => ({ ...job, metadata: { ...job.metadata, annotations } });
const OPT_OUT = { 'jobssh.dev/enabled': 'false' };

/** The API server learns of a namespace's label through a watch of its own. */
function adoptionIs(wanted, namespace) {
  return eventually(async () => {
    const { stdout } = await apply(namespace, mpi('probe'), '--dry-run=server', '-o', 'json');
    return stdout.includes('applied.jobssh.dev/adopted') === wanted;
  });
}

async function adoptedNamespace() {
  const namespace = await newNamespace({ [ADOPT]: 'true' });
  await adoptionIs(true, namespace);
  return namespace;
}

/** Resolves with the stored job and kubectl's warnings. */
async function send(namespace, job, ...words) {
  const args = ['-n', namespace, ...(words.length > 0 ? words : ['create']), '-f', '-', '-o', 'json'];
  const { code, stdout, stderr } = await run('kubectl', args, { input: JSON.stringify(job) });
  if (code !== 0) throw new Error(stderr);
  return { job: JSON.parse(stdout), stderr };
}

function expectUntouched({ metadata, spec }, manifest) {
  expect([metadata.labels, metadata.annotations ?? {}]).toEqual([undefined, manifest.metadata.annotations]);
  expect(spec).toEqual(JSON.parse(JSON.stringify(manifest.spec)));
}

const cli = (namespace, ...args) => jobssh([...args, '-n', namespace]);

test.concurrent('new jobs are served whoever makes them, and the others are left alone', async () => {
  const namespace = await newNamespace();
  const { job: earlier } = await send(namespace, volcano('earlier'));
  await patch('namespaces', undefined, namespace, { metadata: { labels: { [ADOPT]: 'true' } } });
  await adoptionIs(true, namespace);

  const flow = await create(namespace, { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'flow' } });
  const manifest = volcano('v');
  const { job, stderr } = await send(namespace, {
    ...manifest,
    metadata: { generateName: 'v-', ownerReferences: ownedBy(flow), annotations: { 'jobssh.dev/slots': '2' } },
  });
  expect([stderr, job.spec.plugins]).toEqual(['', manifest.spec.plugins]);
  const { name } = job.metadata;
  for (const { spec } of await runVolcano(job)) {
    expect(JSON.stringify(spec)).toContain(`"${name}-jobssh"`);
    expect(JSON.stringify(spec)).not.toContain(`"${name}-ssh"`);
  }
  expect((await get('secrets', namespace, `${name}-ssh`)).metadata.labels).toBeUndefined();
  expect((await send(namespace, mpi('m'))).stderr).toBe('');
  expect(Object.keys((await appears('secrets', namespace, 'm-jobssh')).data)).toContain('id_ecdsa');

  const others = [
    withAnnotations(volcano('out'), OPT_OUT),
    withAnnotations(mpi('out'), OPT_OUT),
    volcano('no-ssh', { svc: [] }),
  ];
  for (const other of others) {
    const sent = await send(namespace, other);
    expectUntouched(sent.job, other);
    expect(sent.stderr).toBe('');
  }
  expect(JSON.stringify(await create(namespace, unannotated(suspendedJob('plain'))))).not.toContain('jobssh.dev');
  expectUntouched((await send(namespace, earlier, 'replace')).job, volcano('earlier'));
  expect(JSON.stringify(await volcanoPod(earlier, 'worker', 0))).not.toContain('jobssh');

  expect((await cli(namespace, 'status')).stdout).not.toContain('/out ');
  expect((await cli(namespace, 'status', name)).stdout).toMatch(/^Adopted: +yes/m);
  expect(JSON.parse((await cli(namespace, 'status', 'm', '-o', 'json')).stdout).adopted).toBe(true);
  expect((await cli(namespace, 'status', 'earlier')).stdout).toMatch(/not adopted.*older than the namespace's label/);
});

test.concurrent.each([
  ['a Volcano job', volcano('j'), (job) => volcanoPod(job, 'worker', 0)],
  ['an MPIJob', mpi('j'), (job) => mpiWorker(job, 0)],
])('%s stays served when its manifest comes again, and when the label goes', async (_name, manifest, makePod) => {
  const namespace = await adoptedNamespace();
  const { job } = await send(namespace, manifest, 'apply');
  const { data } = await appears('secrets', namespace, 'j-jobssh');
  const expectSame = async (...words) => {
    const { metadata, spec } = (await send(namespace, manifest, ...words)).job;
    expect([metadata.labels, spec]).toEqual([job.metadata.labels, job.spec]);
    expect(metadata.annotations).toMatchObject({ 'jobssh.dev/enabled': 'true', 'applied.jobssh.dev/adopted': 'true' });
  };
  await expectSame('apply');
  await kubectl(namespace, 'label', 'namespace', namespace, `${ADOPT}-`);
  await adoptionIs(false, namespace);
  for (const words of [['apply'], ['apply', '--server-side', '--force-conflicts'], ['replace']])
    await expectSame(...words);
  await expect(send(namespace, withAnnotations(manifest, OPT_OUT), 'replace')).rejects.toThrow('cannot be turned off');
  expect(JSON.stringify((await makePod(job)).spec)).toContain('"j-jobssh"');
  expect((await get('secrets', namespace, 'j-jobssh')).data).toEqual(data);
});

test.concurrent('a job that cannot be served is admitted untouched, with the reason', async () => {
  const namespace = await adoptedNamespace();
  await create(namespace, secretWith('taken-jobssh', { theirs: 'x' }));
  const hidden = { worker: { container: { command: [...STOCK_SSHD, '-f', '/home/mpiuser/.sshd_config'] } } };
  const cases = [
    [mpi('hidden', hidden), /whose port jobssh cannot see/],
    [mpi('large', { workers: 20_000 }), /limit is 11000/],
    [volcano('taken'), /Secret taken-jobssh exists and was not made by jobssh/],
    [volcano('key', { ssh: ['--ssh-private-key=SECRET'] }), /jobssh migrate/],
    [withAnnotations(volcano('port', { ssh: ['--ssh-port=23'] }), { 'jobssh.dev/port': '24' }), /contradicts/],
    [{ ...volcano('odd'), spec: { plugins: { ssh: [] }, tasks: 'none' } }, /spec.tasks must be of type array/],
  ];
  for (const [manifest, reason] of cases) {
    const { job, stderr } = await send(namespace, manifest);
    expectUntouched(job, manifest);
    expect(stderr).toMatch(new RegExp(`not adopted, so it keeps its operator's keys: .*${reason.source}`));
    expect(stderr + allLogs.join('')).not.toContain('SECRET');
  }
  expect(await list('secrets', namespace, 'jobssh.dev/job-id')).toEqual([]);
  expect((await cli(namespace, 'status', 'hidden')).stdout).toMatch(/not adopted.*whose port jobssh cannot see/);

  // A saved copy has the marks already, as has a job that another webhook changes after its adoption.
  const { metadata, spec } = (await send(namespace, volcano('saved'))).job;
  const copy = (name) => ({
    ...volcano(name),
    metadata: { name, labels: metadata.labels, annotations: metadata.annotations },
    spec,
  });
  expect((await send(namespace, copy('again'))).job.metadata.annotations).toEqual(metadata.annotations);
  await create(namespace, secretWith('copy-jobssh', { theirs: 'x' }));
  const { job, stderr } = await send(namespace, copy('copy'));
  expect([JSON.stringify(job).includes('jobssh.dev'), stderr]).toEqual([false, expect.stringContaining('not adopted')]);
});

test.concurrent("an annotated job with a key of its own stays Volcano's, and is no fault of jobssh's", async () => {
  const namespace = await newNamespace();
  const manifest = volcanoJob('key', {}, { plugins: { ssh: ['--ssh-private-key', 'SECRET'] }, pod });
  for (const verb of ['create', 'replace']) {
    const { job, stderr } = await send(namespace, manifest, verb);
    expectUntouched(job, manifest);
    if (verb === 'create') expect(stderr).toMatch(/^Warning: jobssh: .*left to Volcano.*jobssh migrate.*\n$/);
  }
  const { problems } = JSON.parse((await cli(namespace, 'status', 'key', '-o', 'json')).stdout);
  expect(problems).toMatchObject([{ code: 'left-to-operator' }]);
});

test('doctor lists the adopted namespaces, and a label that has no effect', async () => {
  const [adopted, misspelt] = [await adoptedNamespace(), await newNamespace({ [ADOPT]: 'yes' })];
  const { passed, problems } = JSON.parse((await jobssh(['doctor', '-o', 'json'])).stdout);
  expect(passed.find((line) => line.startsWith('namespaces adopted: '))).toContain(adopted);
  expect(passed.join()).not.toContain(misspelt);
  expect(problems.filter(({ code }) => code === 'adoption-idle')).toMatchObject([
    { problem: expect.stringContaining(`${misspelt}, since it is "yes"`) },
  ]);
  await kubectl(misspelt, 'label', 'namespace', misspelt, `${ADOPT}-`);
});

test('while jobssh is down, adoption holds up no job, and says that it missed one', async () => {
  const [namespace, other] = [await adoptedNamespace(), await newNamespace()];
  await stopReplicas();
  for (const manifest of [volcano('new'), mpi('new')]) {
    const { job, stderr } = await send(namespace, manifest);
    expectUntouched(job, manifest);
    expect(stderr).toContain('jobssh has not adopted this job');
    expect((await send(other, manifest)).stderr).toBe('');
  }
  const optedOut = withAnnotations(mpi('out'), OPT_OUT);
  expect((await send(namespace, optedOut)).stderr).toBe('');
  await send(namespace, withAnnotations(mpi('out', { workers: 3 }), OPT_OUT), 'replace');
  const { job } = await send(namespace, mpi('new', { workers: 3 }), 'replace');
  expect(JSON.stringify(await mpiWorker(job, 2))).not.toContain('jobssh');
});
