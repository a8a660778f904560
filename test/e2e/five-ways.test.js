// A command gets what the container's own command got, whichever way it is started.
import { imageWith } from '../support/images.js';
import { indexedJob } from '../support/jobs.js';
import { create, newNamespace } from '../support/kube.js';
import { logShows, running, sh } from '../support/pods.js';
import { jobssh } from '../support/shell.js';
import { useInstalledJobssh } from './installed.js';

useInstalledJobssh();

/** Prints all that a process inherits. Latin-1 keeps every byte of a value. */
const INHERITED = `#!/usr/bin/python3 -IS
import json, os
read = lambda name: open('/proc/self/' + name, encoding='latin-1', newline='').read()
status = dict(line.split(':', 1) for line in read('status').splitlines())
print(json.dumps({
    'variables': dict(pair.split('=', 1) for pair in read('environ').split('\\0') if pair),
    'directory': os.getcwd(), 'groups': sorted({os.getgid(), *os.getgroups()}), 'nice': os.nice(0),
    **{name: read(name) for name in ['limits', 'cgroup']},
    **{name: status[name] for name in 'Umask Uid Gid SigIgn SigBlk CapEff NoNewPrivs Cpus_allowed'.split()}}))`;

const ENTRYPOINT = `#!/bin/bash
module() {
  echo "loads '$2'"
}
export -f module
export FROM_ENTRYPOINT=yes BYTES=$'\\xff\\x01\\r' PATH=/opt/train/bin:$PATH
unset REMOVED
umask 002; ulimit -Sn 4321; cd /srv
inherited >/tmp/container
exec "$@"`;

const IMAGE = `cat >/usr/local/bin/inherited <<'END'\n${INHERITED}\nEND
cat >/entry <<'END'\n${ENTRYPOINT}\nEND
chmod 755 /entry /usr/local/bin/inherited
useradd -m -u 1001 -s /bin/sh plain
echo 'export FROM_BASHRC=yes' | tee /etc/from-env >/root/.bashrc`;

const VALUES = {
  TOKEN: 'made-up\n',
  CODE: "$(touch /tmp/ran) `touch /tmp/ran` '; touch /tmp/ran; ' \" \\ \n\n# two",
  'my.setting': 'a b',
  UID: '7',
  EMPTY: '',
  SSH_KEY_PATH: '/keys',
  // Names that jobssh's scripts use themselves.
  ...{ KEY: 'mine', live: 'mine', status: 'mine', held: 'mine' },
  ...{ REMOVED: 'yes', DROPPED: 'yes' },
};

const COMMAND = `inherited >/tmp/leader
ssh j-1 inherited >/tmp/ssh
/etc/jobssh/each inherited >/tmp/each
(export LR=$'0.1\\n' TOKEN=new JOB_COMPLETION_INDEX=7; unset DROPPED; /etc/jobssh/each inherited >/tmp/changed)
ssh j-1 module load mpi
sleep infinity`;

/** The differences that docs/images.md lists. */
const MAY_DIFFER = /^(JOBSSH_.*|SSH_(CLIENT|CONNECTION)|USER|LOGNAME|MAIL|SHELL|_|SHLVL|PWD|OLDPWD)$/;

function comparable(text, host) {
  const line = text.split('\n').find((each) => each.startsWith(`${host}: `)) ?? text;
  const { variables, ...rest } = JSON.parse(line.slice(line.indexOf('{')));
  const entries = Object.entries(variables).filter(([name]) => !MAY_DIFFER.test(name));
  return { ...rest, variables: Object.fromEntries(entries) };
}

test.concurrent.each([
  ['root', {}, { runAsUser: 0, runAsGroup: 44 }, '/root', { FROM_BASHRC: 'yes' }],
  ['root, with no start-up files', { 'startup-files': 'skip' }, {}, '/root', {}],
  ['a user whose shell is dash', { toolkit: 'true' }, { runAsUser: 1001, fsGroup: 7 }, '/home/plain', {}],
])('%s gets the same in all five ways', async (_name, options, securityContext, home, fromStartupFiles) => {
  const namespace = await newNamespace();
  const container = {
    image: await imageWith('five-ways', IMAGE),
    command: ['/entry', '/etc/jobssh/run', 'bash', '-ec', COMMAND],
    env: Object.entries(VALUES).map(([name, value]) => ({ name, value })),
  };
  const pod = { container, securityContext: { supplementalGroups: [5555], ...securityContext } };
  await create(namespace, indexedJob('j', { 'key-type': 'ecdsa', ...options }, { pod }));
  const [leader, worker] = await running(namespace, 'j', 2);
  await logShows(leader, "loads 'mpi'");

  const saved = async (from, file, host) => comparable((await sh(from, `cat /tmp/${file}`)).stdout, host);
  const outside = async (...words) =>
    comparable((await jobssh([...words, '-n', namespace, 'j', '--', 'inherited'])).stdout, 'j-1');
  const [first, second] = [await saved(leader, 'container'), await saved(worker, 'container')];
  expect(second).toMatchObject({ groups: expect.arrayContaining([5555]), variables: { TOKEN: VALUES.TOKEN } });
  const overSsh = { ...second, variables: { ...second.variables, ...fromStartupFiles } };
  const ways = [
    ["the leader's command", await saved(leader, 'leader'), first],
    ['ssh', await saved(leader, 'ssh'), { ...overSsh, directory: home }],
    ['each, on its own host', await saved(leader, 'each', 'j-0'), first],
    ['each', await saved(leader, 'each', 'j-1'), overSsh],
    ['jobssh ssh', await outside('ssh', '--host', 'j-1'), { ...overSsh, directory: home }],
    ['jobssh exec', await outside('exec'), second],
  ];
  for (const [way, got, expected] of ways) expect({ way, ...got }).toEqual({ way, ...expected });

  const changed = { ...overSsh.variables, LR: '0.1\n', TOKEN: 'new', DROPPED: undefined };
  expect((await saved(leader, 'changed', 'j-1')).variables).toEqual(changed);
  for (const each of [leader, worker])
    expect((await sh(each, 'ls /tmp/ran; cat /proc/*/cmdline | grep -ac "made-[u]p"')).stdout).toBe('0\n');
  const shell = await jobssh(['ssh', '-n', namespace, 'j'], { input: 'echo "in $PWD $FROM_ENTRYPOINT $PATH"' });
  expect(shell.stdout).toContain('in /srv yes ');
});
