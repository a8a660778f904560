import { readFileSync } from 'node:fs';
import { parse, parseAllDocuments } from 'yaml';
import { installCrds } from '../support/crds.js';
import { IMAGE, mpiJob } from '../support/jobs.js';
import { NO_SSH, imageWith } from '../support/images.js';
import { apply, create, disappears, get, kubectl, newNamespace } from '../support/kube.js';
import { mpiWorker, runMpiJob, runTrainJob, syncMpiJob } from '../support/mpi-operators.js';
import { ended, expectLogin, logShows, running, sh } from '../support/pods.js';
import { eventually, jobssh } from '../support/shell.js';
import { useInstalledJobssh } from './installed.js';

useInstalledJobssh();

async function withoutOpenSsh(example) {
  return readFileSync(`examples/${example}.yaml`, 'utf8').replaceAll(IMAGE, await imageWith('no-ssh', NO_SSH));
}

test.concurrent(
  "examples/mpijob.yaml outwaits a late worker with no OpenSSH, and the operator's Secret stays",
  async () => {
    const namespace = await newNamespace();
    const job = await create(namespace, parse(await withoutOpenSsh('mpijob')));
    await runMpiJob(job, [1]);
    const theirs = await get('secrets', namespace, 'hello-ssh');
    const [launcher] = await running(namespace, 'hello', 2);
    await eventually(async () => (await sh(launcher, 'grep -qs "hello-worker-[1]" /proc/*/cmdline')).code === 0);
    await mpiWorker(job, 1);
    expect(await ended(namespace, 'hello-launcher')).toEqual({
      phase: 'Succeeded',
      log: expect.stringContaining('process 1 of 2 on hello-worker-1'),
    });
    expect((await get('pods', namespace, launcher.metadata.name)).status.containerStatuses[0].restartCount).toBe(0);

    await eventually(async () => (await get('jobs', namespace, 'hello-launcher')).status.completionTime);
    await syncMpiJob(job);
    await disappears('secrets', namespace, 'hello-jobssh');
    expect(await get('secrets', namespace, 'hello-ssh')).toEqual(theirs);
  },
);

// As the images of mpi-operator's examples are made.
const OWN_CONFIG = `printf '%s\\n' 'PidFile /home/mpiuser/sshd.pid' 'HostKey /home/mpiuser/.ssh/id_rsa' 'StrictModes no' \\
  'Port 2222' >/home/mpiuser/.sshd_config`;

test.concurrent.each(['false', 'true'])(
  'MPICH reaches an sshd with its own config as a user with fsGroup, and verifies that host, with toolkit: %s',
  async (toolkit) => {
    const namespace = await newNamespace();
    const image = await imageWith('own-sshd-config', OWN_CONFIG);
    const securityContext = { runAsUser: 1000, fsGroup: 1000 };
    const sshd = ['/usr/sbin/sshd', '-De', '-f', '/home/mpiuser/.sshd_config'];
    const script = `mpirun.mpich hostname | sort; ssh -G $(tail -n 1 /etc/mpi/hostfile | cut -d: -f1) | grep ^stricthost`;
    const manifest = mpiJob(
      'pi',
      { port: '2222', toolkit },
      {
        workers: 1,
        mpiImplementation: 'MPICH',
        slotsPerWorker: 2,
        runLauncherAsWorker: true,
        sshAuthMountPath: '/home/mpiuser/.ssh',
        launcher: { securityContext, container: { image, command: ['sh', '-c', script] } },
        worker: { securityContext, container: { image, args: sshd } },
      },
    );
    const { stdout, stderr } = await apply(namespace, manifest, '-o', 'json');
    expect(stderr).toBe('');
    await runMpiJob(JSON.parse(stdout));
    expect(await ended(namespace, 'pi-launcher')).toEqual({
      phase: 'Succeeded',
      log: 'pi-launcher\npi-launcher\npi-worker-0\npi-worker-0\nstricthostkeychecking true\n',
    });
  },
);

test.concurrent(
  'run, each, a key for each replica, a retried launcher, a scale and the commands work for an MPIJob',
  async () => {
    const namespace = await newNamespace();
    // The first start leaves a mark on the worker and fails.
    const script = `ssh m-worker-0 'mkdir /tmp/tried 2>/dev/null' && exit 1
    /etc/jobssh/each sh -c 'echo $K_MPI_JOB_ROLE of $JOBSSH_COUNT'; exec sleep infinity`;
    const launcher = { container: { command: ['/etc/jobssh/run', 'sh', '-c', script] } };
    const options = { 'key-scope': 'replica', 'key-type': 'ed25519' };
    const manifest = mpiJob('m', options, { workers: 1, launcher });
    manifest.spec.mpiReplicaSpecs.Launcher.restartPolicy = 'OnFailure';
    const job = await create(namespace, manifest);
    await runMpiJob(job);
    const [pod] = await running(namespace, 'm', 2);
    await logShows(pod, 'worker of 1');

    const cli = (command, ...args) => jobssh([command, '-n', namespace, 'mpijob/m', ...args]);
    expect(await cli('ssh', '--', 'hostname')).toMatchObject({ code: 0, stdout: 'm-worker-0\n' });
    expect(await cli('logs')).toMatchObject({ code: 0, stdout: expect.stringContaining('worker of 1') });
    expect((await cli('status')).stdout).toMatch(/m-jobssh[^]*m-launcher[^]*m-worker-0/);
    const { hosts } = JSON.parse((await cli('doctor', '-o', 'json')).stdout);
    expect(hosts.find(({ host }) => host === 'm-worker-0').login).toBe('ok');

    await kubectl(
      namespace,
      'patch',
      'mpijob',
      'm',
      '--type=merge',
      '-p',
      '{"spec":{"mpiReplicaSpecs":{"Worker":{"replicas":2}}}}',
    );
    await mpiWorker(job, 1);
    await expectLogin(pod, `m-worker-1.m.${namespace}.svc`, 'm-worker-1');
  },
);

test.concurrent('examples/trainjob.yaml runs with no OpenSSH, as a user that the image lacks', async () => {
  await installCrds('trainjob');
  const namespace = await newNamespace();
  const [runtime, trainJob] = parseAllDocuments(await withoutOpenSsh('trainjob')).map((document) => document.toJS());
  await runTrainJob(namespace, trainJob, runtime);
  expect(await ended(namespace, 'train-launcher-0-0')).toEqual({
    phase: 'Succeeded',
    log: expect.stringMatching(/process 0 of 2 on train-launcher-0-0[^]*process 1 of 2 on train-node-0-0/),
  });
});
