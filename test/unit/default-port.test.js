import { admitJob } from '../../src/plan/admit-job.js';
import { DEFAULT_CLUSTER } from '../../src/plan/cluster-settings.js';
import { readJob } from '../../src/jobs/job.js';
import { SERVE, indexedJob, jobSet, mpiJob, statefulSet, volcanoJob } from '../support/jobs.js';
import { admit, jobOf } from '../support/planner.js';

const script = (text, more) => ({ container: { command: ['sh', '-c', text], ...more } });
const OWN = script('/usr/sbin/sshd -D -p 2222');
const portOf = (manifest, cluster) => jobOf(manifest, cluster).settings.port;

test.each([
  ['mkdir -p /run/sshd; exec /usr/sbin/sshd -D -p 2222', 2222],
  ['/usr/sbin/sshd -Dep2222', 2222],
  ['/usr/sbin/sshd -De >/tmp/log 2>&1 -p 2222', 2222],
  ['/usr/sbin/sshd -De 2>&1 & nc -l -p 2222', 22],
  ['/usr/sbin/sshd -o Port=2222 && train', 2222],
  ['$(which sshd) -o "Port 2222"', 2222],
  ['/usr/sbin/sshd \\\n  -p "2222"', 2222],
  ['echo starting sshd; /usr/sbin/sshd -p 2222; while pgrep sshd; do sleep 1; done', 2222],
  ['/usr/sbin/sshd -p $SSH_PORT', 2200],
  ['/usr/sbin/sshd -p $(SSH_PORT)', 2200],
  ['/usr/sbin/sshd -p ${OTHER:-2222}', 2222],
  ['/usr/sbin/sshd; ssh -p 2222 git', 22],
  ['# /usr/sbin/sshd -p 2222\n/usr/sbin/sshd -D', 22],
  ['service ssh start; /usr/sbin/sshd -D -p 2222', 22],
  ['/usr/sbin/sshd -p 2222; exec /etc/jobssh/run train', 22],
])('the script %j gives the port %d, with no warning', (text, port) => {
  const { newlyServed, warnings } = admit(
    indexedJob('a', {}, { pod: script(text, { env: [{ name: 'SSH_PORT', value: '2200' }] }) }),
  );
  expect([newlyServed.settings.port, warnings]).toEqual([port, []]);
});

test.each([
  statefulSet('a', {}, { pod: OWN }),
  volcanoJob('a', {}, { pod: OWN }),
  jobSet('a', {}, { tasks: { launcher: script('mpirun x'), worker: OWN } }),
  mpiJob('a', {}, { launcher: script('mpirun x'), worker: OWN }),
])("the shown port goes before the cluster's default in a $kind", (manifest) => {
  expect(portOf(manifest, { defaults: { 'jobssh.dev/port': '3333' } })).toBe(2222);
});

test.each([
  ['no sshd', {}, {}, {}, 'auto'],
  ['an own port', {}, { pod: OWN }, {}, 2222],
  ["the author's port", { port: '2022' }, {}, {}, 2022],
  ["the cluster's port", {}, {}, { 'jobssh.dev/port': '3333' }, 3333],
  ['no stable names', {}, { completionMode: 'NonIndexed' }, {}, 2222],
  ['too many replicas for auto', {}, { replicas: 1001 }, {}, 2222],
])("on the host's network, a job with %s has the right port", (_name, options, spec, defaults, port) => {
  const manifest = indexedJob('a', options, { ...spec, pod: { hostNetwork: true, ...spec.pod } });
  expect(portOf(manifest, { defaults })).toBe(port);
});

test.each([
  ['a hidden port', indexedJob('a', {}, { pod: script('/usr/sbin/sshd -p $HIDDEN') }), /port that jobssh cannot see/],
  ['two ports', jobSet('a', {}, { tasks: { a: OWN, b: script('/usr/sbin/sshd -p 22') } }), /task a .* port 2222/],
  [
    "the node's port",
    indexedJob('a', {}, { pod: { hostNetwork: true, ...script('/usr/sbin/sshd -p 22') } }),
    /another port/,
  ],
])('%s gets a warning, which never advises auto', (_name, manifest, warning) => {
  expect(admit(manifest).warnings).toEqual([expect.stringMatching(warning)]);
  expect(admit(manifest).warnings[0]).not.toContain('auto');
});

test.each([OWN, { hostNetwork: true, container: { command: SERVE } }])('a stored job with %j keeps port 22', (pod) => {
  const { object: stored, newlyServed } = admit(statefulSet('a', {}, { pod }));
  delete stored.metadata.annotations['applied.jobssh.dev/defaults'];
  const { object } = admitJob(
    newlyServed.kind,
    { ...stored, spec: { ...stored.spec, replicas: 3 } },
    stored,
    DEFAULT_CLUSTER,
  );
  expect(readJob(newlyServed.kind, object).job.settings.port).toBe(22);
});
