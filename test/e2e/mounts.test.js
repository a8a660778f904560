// What a pod mounts, while its job changes.
import { setTimeout as sleep } from 'node:timers/promises';
import { imageWith } from '../support/images.js';
import { IMAGE, SERVE, SLEEP, indexedJob, statefulSet } from '../support/jobs.js';
import { create, get, list, newNamespace, patch } from '../support/kube.js';
import { expectLogin, running, sh } from '../support/pods.js';
import { eventually, range } from '../support/shell.js';
import { single, useInstalledJobssh } from './installed.js';

useInstalledJobssh();

test.concurrent('every container starts while the Secret is being rewritten', async () => {
  const namespace = await newNamespace();
  const command = ['sh', '-c', 'cat /job/hostfile ~/.ssh/config ~/.ssh/id_ecdsa.pub /etc/jobssh-keys/known_hosts'];
  const containers = range(2).map((index) => ({ name: `c${index}`, image: IMAGE, command }));
  const options = { launcher: 'deepspeed', 'key-type': 'ecdsa' };
  await create(namespace, indexedJob('j', options, { replicas: 3, backoffLimit: 9, pod: { containers } }));
  const states = (pods) => pods.flatMap(({ status }) => status.containerStatuses ?? []).map(({ state }) => state);

  // The kubelet looks at a volume again when its pod changes, and then writes whatever is new.
  let ends = [];
  for (let slots = 2; ends.length < 6; slots++) {
    await patch('jobs', namespace, 'j', { metadata: { annotations: { 'jobssh.dev/slots': `${slots}` } } });
    const pods = await list('pods', namespace);
    const touch = { metadata: { annotations: { touched: `${slots}` } } };
    await Promise.all(pods.map(({ metadata }) => patch('pods', namespace, metadata.name, touch)));
    ends = states(pods).flatMap(({ terminated }) => terminated ?? []);
    await sleep(150);
  }
  expect(ends.map(({ reason, message }) => message ?? reason)).toEqual(Array(6).fill('Completed'));
  expect((await list('events', namespace)).filter(({ reason }) => reason === 'Failed')).toEqual([]);
});

test.concurrent('after a scale, /job/hostfile is current in a new pod and in a restarted container', async () => {
  const namespace = await newNamespace();
  const containers = [
    { name: 'main', image: IMAGE, command: ['sh', '-c', `trap exit TERM; ${SLEEP.join(' ')} & wait`] },
    { name: 'own-job', image: await imageWith('own-job', 'mkdir /job; echo kept >/job/train.py'), command: SERVE },
  ];
  await create(namespace, statefulSet('a', { launcher: 'deepspeed' }, { replicas: 1, pod: { containers } }));
  const [old] = await running(namespace, 'a', 1);
  await patch('statefulsets', namespace, 'a', { spec: { replicas: 2 } });
  const [, added] = await running(namespace, 'a', 2);
  const hostfile = 'a-0 slots=1\na-1 slots=1\n';
  await eventually(async () => expect((await sh(old, 'cat /etc/jobssh/hostfile')).stdout).toBe(hostfile));
  for (const { name } of containers) await sh(old, 'kill 1', name);
  await eventually(async () => {
    const { containerStatuses } = (await get('pods', namespace, 'a-0')).status;
    expect(containerStatuses).toMatchObject(containers.map(() => ({ restartCount: 1, ready: true })));
  });
  await expectLogin(added, 'a-0');
  for (const pod of [old, added]) {
    expect((await sh(pod, 'touch /job/mine && cat /job/hostfile')).stdout).toBe(hostfile);
    expect((await sh(pod, 'cat /job/train.py /job/hostfile', 'own-job')).stdout).toBe(`kept\n${hostfile}`);
  }
  expect((await sh(old, 'ssh -vG a-1 2>&1')).stdout).toMatch(
    /\/etc\/jobssh\/config line \d+: Applying options for a-1/,
  );
});

test.concurrent("a root pod's key in ~/.ssh follows its replacement, and is root's alone", async () => {
  const pod = await single({ 'key-lifetime': '1h', 'key-type': 'ecdsa' });
  const script = `readlink ~/.ssh/id_ecdsa; stat -Lc %a ~/.ssh/id_ecdsa
    ssh a-0 true && ssh -F /dev/null -o StrictHostKeyChecking=no -o LogLevel=ERROR a-0 hostname`;
  expect(await sh(pod, script)).toEqual({ code: 0, stdout: '/etc/jobssh/id_ecdsa\n600\na-0\n', stderr: '' });
});
