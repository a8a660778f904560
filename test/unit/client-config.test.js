// The real ssh reads each generated config and says what it would do.
import { writeFileSync } from 'node:fs';
import { annotations, indexedJob, statefulSet, template, volcanoJob } from '../support/jobs.js';
import { changedPod, jobOf, secretFiles } from '../support/planner.js';
import { must, range, scratch } from '../support/shell.js';

const directory = scratch();
let files = 0;

function sshWith(config) {
  const file = `${directory}/config-${files++}`;
  writeFileSync(file, config);
  return async (host) => {
    const lines = (await must('ssh', ['-T', '-F', file, '-G', '--', host])).trim().split('\n');
    return Object.fromEntries(lines.map((line) => /^(\S+) ?(.*)/.exec(line).slice(1)));
  };
}

const sshFor = (manifest, cluster) => sshWith(secretFiles(manifest, cluster).config);
const PEER = { hostkeyalias: 'jobssh-peer', stricthostkeychecking: 'true', batchmode: 'yes', identitiesonly: 'yes' };

const jobSet = {
  apiVersion: 'jobset.x-k8s.io/v1alpha2',
  kind: 'JobSet',
  metadata: { name: 's', annotations: annotations() },
  spec: { replicatedJobs: [{ name: 'w', template: { spec: { template: template() } } }] },
};

describe.each([2, 300])('a job of %d replicas', (worker) => {
  const manifest = volcanoJob('a', { port: '2222' }, { tasks: { worker }, plugins: { svc: [] } });

  test.each([
    ['a-worker-1', 'a-worker-1.a'],
    ['a-worker-4711', 'a-worker-4711.a'],
    ['a-worker-1.a'],
    ['a-worker-9.a.team'],
    ['a-worker-1.a.team.svc'],
    ['a-worker-1.a.team.svc.cluster.local'],
    ['10.1.2.3'],
    ['172.31.0.9'],
    ['100.127.0.1'],
    ['fd00:10::5'],
    ['localhost'],
  ])('has the peer %s', async (host, hostname = host) => {
    expect(await sshFor(manifest)(host)).toMatchObject({ ...PEER, hostname, port: '2222' });
  });

  test.each([
    'git.example.com',
    'a-worker-db',
    'a-worker-1x',
    'a-worker-1-worker-0',
    'a-worker-1.example.com',
    'a-worker-1.a.other.svc',
    'ba-worker-1',
    '10.example.com',
    '172.32.0.1',
    '192.0.2.1',
    '2001:db8::1',
  ])('leaves %s alone', async (host) => {
    expect(await sshFor(manifest)(host)).toEqual(await sshWith('')(host));
  });
});

test('names with two numbers need both', async () => {
  const ssh = sshFor(jobSet);
  expect(await ssh('s-w-12-3')).toMatchObject({ ...PEER, hostname: 's-w-12-3.s' });
  for (const host of ['s-w-1', 's-w-1-2-3']) expect(await ssh(host)).not.toHaveProperty('hostkeyalias');
});

test("the chart's pod networks and cluster domain narrow the peers", async () => {
  const ssh = sshFor(indexedJob('a'), { podNetworks: ['10.244.16.0/20', 'fd00:7::/48'], domain: 'corp.internal' });
  const hosts = {
    '10.244.16.1': true,
    '10.244.31.255': true,
    '10.244.32.1': false,
    '10.244.15.1': false,
    '192.168.0.1': false,
    'fd00:7::1': true,
    'fd00:8::1': false,
    'a-1.a-ssh.team.svc.corp.internal': true,
    'a-1.a-ssh.team.svc.cluster.local': false,
  };
  for (const [host, isPeer] of Object.entries(hosts))
    expect([host, 'hostkeyalias' in (await ssh(host))]).toEqual([host, isPeer]);
});

test('with port auto, each replica has its own port under every name, and a scale moves none', async () => {
  const [small, large] = [2, 40].map((replicas) => sshFor(statefulSet('a', { port: 'auto' }, { replicas })));
  const ports = async (ssh, suffix = '') =>
    (await Promise.all([0, 1, 5].map((index) => ssh(`a-${index}${suffix}`)))).map(({ port }) => Number(port));
  const first = await ports(small);
  expect(new Set(first.filter((port) => port >= 12_000 && port < 30_000)).size).toBe(3);
  expect(await ports(large)).toEqual(first);
  expect(await ports(small, '.a-ssh.team.svc')).toEqual(first);
});

test.each([
  [45, 10_000],
  [50, 11_000],
])('a job with a name of %d characters and %d replicas fits a Secret', async (length, worker) => {
  const name = 'n'.repeat(length);
  const all = secretFiles(volcanoJob(name, { slots: '9999' }, { tasks: { worker }, plugins: { svc: [] } }));
  expect(Object.values(all).join('').length).toBeLessThan(1024 * 1024);
  const last = `${name}-worker-${worker - 1}`;
  expect(all.hostfile.endsWith(`${last} slots=9999\n`)).toBe(true);
  expect(await sshWith(all.config)(last)).toMatchObject({ ...PEER, hostname: `${last}.${name}` });
});

test('many long-named tasks that together would not fit a Secret are refused', () => {
  const tasks = Object.fromEntries(range(64).map((index) => [`w${index}`, 170]));
  expect(() => secretFiles(volcanoJob('n'.repeat(55), {}, { tasks }))).toThrow("do not fit a Secret's 1 MiB");
});

test.each([
  ['a Volcano job', volcanoJob('n'.repeat(53), {}, { tasks: { worker: 2 }, plugins: { svc: [] } })],
  ['a Job', indexedJob('n'.repeat(61))],
  ['a JobSet', { ...jobSet, metadata: { ...jobSet.metadata, name: 'n'.repeat(57) } }],
])('with the longest names, no line of the config of %s is too long for OpenSSH 7.4', async (_kind, manifest) => {
  const { config } = secretFiles({ ...manifest, metadata: { ...manifest.metadata, namespace: 'x'.repeat(63) } });
  expect(Math.max(...config.split('\n').map((line) => line.length))).toBeLessThan(1023);
  const [, first] = /HostName (.*)/.exec(config);
  for (const rest of ['', `.${'x'.repeat(63)}`, `.${'x'.repeat(63)}.svc.cluster.local`])
    expect(await sshWith(config)(first + rest)).toMatchObject(PEER);
});

test("a client that follows no Include still finds a peer's name and port in the pod's fixed config", async () => {
  const { annotations: own } = changedPod(jobOf(statefulSet('a', { port: '2222' })), template()).metadata;
  const ssh = sshWith(own['pod.jobssh.dev/ssh_config'].replace(/^Include .*\n/m, ''));
  expect(await ssh('a-7')).toMatchObject({ hostname: 'a-7.a-ssh', port: '2222' });
  expect(await ssh('a-7.a-ssh.team.svc')).toMatchObject({ port: '2222' });
  expect(await ssh('a-db')).toMatchObject({ hostname: 'a-db', port: '22' });
});
