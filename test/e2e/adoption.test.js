// Jobs as people write them for Volcano's plugins, which no one has edited for jobssh.
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { IMAGE, annotations } from '../support/jobs.js';
import { create, newNamespace, request } from '../support/kube.js';
import { ended, running, sh } from '../support/pods.js';
import { eventually } from '../support/shell.js';
import { runVolcano, volcanoPod } from '../support/volcano.js';
import { useInstalledJobssh } from './installed.js';

useInstalledJobssh();

const manifestFor = () => parse(readFileSync('test/e2e/volcano-plugin-job.yaml', 'utf8'));
let namespace, server;

/** A server that is no peer, as a site's git server is. It lets anyone in. */
beforeAll(async () => {
  namespace = await newNamespace({ 'jobssh.dev/adopt': 'true' });
  const script = `passwd -d root; mkdir -p /run/sshd; ssh-keygen -A
    exec /usr/sbin/sshd -D -f /dev/null -o PermitRootLogin=yes -o PermitEmptyPasswords=yes`;
  const containers = [{ name: 'main', image: IMAGE, command: ['sh', '-c', script] }];
  const metadata = { name: 'git', labels: { 'jobssh.dev/job-name': 'git' } };
  const spec = { containers, terminationGracePeriodSeconds: 1 };
  await create(namespace, { apiVersion: 'v1', kind: 'Pod', metadata, spec });
  [server] = await running(namespace, 'git', 1);
  const jobs = `/apis/batch.volcano.sh/v1alpha1/namespaces/${namespace}/jobs?dryRun=All`;
  await eventually(async () => (await request('POST', jobs, manifestFor())).metadata.labels);
  await eventually(async () => (await sh(server, 'ssh-keyscan localhost')).stdout !== '');
});

const AS_ROOT = 'mkdir -p /var/run/sshd && /usr/sbin/sshd -D';
const REFUSED = /Host key verification failed/;

test.concurrent.each([
  ['adopted', { ssh: [], svc: [] }, {}, /^git$/m],
  ['adopted-user', { ssh: ['--ssh-key-file-path=/home/mpiuser/.ssh'], svc: [] }, { runAsUser: 1000 }, /^git$/m],
  ['annotated', { mpi: ['--master=mpimaster', '--worker=mpiworker'], ssh: ['--ssh-port=2222'] }, {}, REFUSED],
  ['home-volume', { mpi: ['--master=mpimaster', '--worker=mpiworker'] }, {}, /^git$/m],
])('the job %s with the plugins %j outwaits a late worker and verifies it', async (name, plugins, user, ofServer) => {
  const manifest = manifestFor();
  manifest.metadata = { name, annotations: name === 'annotated' ? annotations() : undefined };
  manifest.spec.plugins = plugins;
  const [master, worker] = manifest.spec.tasks.map(({ template }) =>
    Object.assign(template.spec, { securityContext: user, terminationGracePeriodSeconds: 1 }),
  );
  manifest.spec.tasks[1].replicas = 1;
  worker.containers[0].command = ['sh', '-c', user.runAsUser ? '/usr/sbin/sshd -D' : AS_ROOT];
  if (name === 'home-volume') {
    master.volumes = [{ name: 'home', emptyDir: {} }];
    master.containers[0].volumeMounts = [{ name: 'home', mountPath: '/root' }];
  }
  const peer = `${name}-mpiworker-0.${name}`;
  master.containers[0].command[2] = `
    mpirun --allow-run-as-root -H "\${MPI_HOST:-$(cat /etc/volcano/mpiworker.host)}" python3 -m mpi4py.bench helloworld || exit
    ssh -v -o UserKnownHostsFile=/dev/null ${peer} true 2>&1 | grep -o 'is known and matches'
    if [ $(id -u) = 0 ]; then cp -rL ~/.ssh /home/mpiuser; chown -R mpiuser /home/mpiuser; as='su mpiuser'; fi
    \${as:-sh} -c 'ssh ${peer} echo I am \\$USER'
    ssh root@${server.status.podIP} hostname; ssh -G git.example.com | grep ^stricthostkeychecking`;
  const job = await create(namespace, manifest);
  await runVolcano(job, ['mpiworker-0']);
  const [launcher] = await running(namespace, name, 1);
  await eventually(async () => (await sh(launcher, 'grep -qs "before-logi[n]" /proc/*/cmdline')).code === 0);
  await volcanoPod(job, 'mpiworker', 0);

  const { phase, log } = await ended(namespace, `${name}-mpimaster-0`);
  expect([phase, log]).toEqual(['Succeeded', expect.stringContaining(`process 0 of 1 on ${name}-mpiworker-0`)]);
  expect(log).toContain('is known and matches');
  expect(log).toContain('I am mpiuser');
  expect(log).toMatch(ofServer);
  expect(log).toContain(`stricthostkeychecking ${ofServer === REFUSED ? 'ask' : 'false'}`);
});
