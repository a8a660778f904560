import { installChart } from '../support/chart.js';
import { installCrds, removeCrd } from '../support/crds.js';
import { mpiJob } from '../support/jobs.js';
import { appears, apply, create, filesOf, get, kubectl, list, newNamespace } from '../support/kube.js';
import { mpiWorker, runMpiJob } from '../support/mpi-operators.js';
import { setStatus } from '../support/operators.js';
import { Replica, stopReplicas, tearDown } from '../support/replica.js';
import { eventually } from '../support/shell.js';

afterAll(tearDown);

const oldMpiJob = (name, options) => ({ ...mpiJob(name, options), apiVersion: 'kubeflow.org/v1' });
const WARNING = /^Warning: .* no effect on the metadata of an MPIJob; .* uses kubectl exec.*\n$/;

test('the old MPIJob keeps its warning and is never blocked, also where one CRD has both versions', async () => {
  await removeCrd('mpijob');
  await installCrds('oldmpijob');
  await installChart();
  const replica = await Replica.start();
  const namespace = await newNamespace();
  const accepted = { code: 0, stderr: expect.stringMatching(WARNING) };
  await eventually(async () =>
    expect(await apply(namespace, oldMpiJob('alone', { port: 'bad' }))).toMatchObject(accepted),
  );
  expect((await replica.http('/readyz')).status).toBe(200);

  await stopReplicas();
  await installCrds('bothmpijobs');
  expect(await apply(namespace, oldMpiJob('beside'))).toMatchObject(accepted);
  await expect(create(namespace, mpiJob('new'))).rejects.toThrow('jobs.jobssh.dev');
  await removeCrd('mpijob');
});

describe('an MPIJob', () => {
  let namespace, earlier;

  beforeAll(async () => {
    await installCrds('mpijob');
    await installChart({ kinds: { mpijob: false } });
    namespace = await newNamespace();
    const manifest = mpiJob('earlier', { 'no-such-name': 'x' }, { runPolicy: { suspend: true } });
    earlier = await eventually(() => create(namespace, manifest));
    await installChart();
    await Replica.start();
  });

  test("gets jobssh's keys in place of the operator's, whose objects stay as they are", async () => {
    const sshAuthMountPath = '/home/mpiuser/.ssh';
    const job = await create(namespace, mpiJob('pi', {}, { slotsPerWorker: 3, sshAuthMountPath }));
    expect(filesOf(await appears('secrets', namespace, 'pi-jobssh')).hostfile).toBe(
      'pi-worker-0 slots=3\npi-worker-1 slots=3\n',
    );
    await runMpiJob(job);
    const pods = await eventually(async () => {
      const made = await list('pods', namespace, 'jobssh.dev/job-name=pi');
      return made.length === 3 && made;
    });
    for (const { spec } of pods) {
      expect(spec.volumes.map(({ name }) => name)).not.toContain('ssh-auth');
      expect(spec.containers[0].volumeMounts).toContainEqual(
        expect.objectContaining({ name: expect.stringMatching(/^jobssh/), mountPath: sshAuthMountPath }),
      );
    }
    expect(pods[0].spec.containers[0].env).toContainEqual({
      name: 'OMPI_MCA_orte_default_hostfile',
      value: '/etc/mpi/hostfile',
    });
    expect(pods[1].spec.containers[0].command).toEqual(['/etc/jobssh/serve']);
    expect((await list('services', namespace)).map(({ metadata }) => metadata.name)).toEqual(['pi']);
    expect((await get('secrets', namespace, 'pi-ssh')).metadata.labels).toBeUndefined();
  });

  test('keeps its keys while it is suspended, and its next pods get them', async () => {
    const job = await create(namespace, mpiJob('paused', {}, { runPolicy: { suspend: false } }));
    const secret = await appears('secrets', namespace, 'paused-jobssh');
    for (const suspend of [true, false]) {
      const change = JSON.stringify({ spec: { runPolicy: { suspend } } });
      await kubectl(namespace, 'patch', 'mpijob', 'paused', '--type=merge', '-p', change);
      await setStatus(job, { conditions: [{ type: 'Suspended', status: suspend ? 'True' : 'False' }] });
    }
    expect(JSON.stringify((await mpiWorker(job, 0)).spec.volumes)).toContain('paused-jobssh');
    expect(await get('secrets', namespace, 'paused-jobssh')).toEqual(secret);
  });

  test("cannot give jobssh's Secret the name of the operator's", async () => {
    await expect(create(namespace, mpiJob('x', { 'secret-name': 'x-ssh' }))).rejects.toThrow(
      "the job's operator makes",
    );
  });

  test('that was stored when its annotations had no effect is resumed as it was', async () => {
    await kubectl(
      namespace,
      'patch',
      'mpijob',
      'earlier',
      '--type=merge',
      '-p',
      '{"spec":{"runPolicy":{"suspend":false}}}',
    );
    const resumed = JSON.parse(await kubectl(namespace, 'get', 'mpijob', 'earlier', '-o', 'json'));
    expect([resumed.metadata.labels, resumed.spec]).toEqual([
      undefined,
      { ...earlier.spec, runPolicy: { suspend: false } },
    ]);
    const { spec } = await mpiWorker(resumed, 0);
    expect(spec.containers[0].command).toEqual(['/usr/sbin/sshd', '-De']);
    expect(JSON.stringify(spec)).not.toContain('jobssh');
  });
});
