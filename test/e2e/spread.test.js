// spread and gather, in one job whose hosts differ. With a fan-out of 2, a-2 is reached through a-1.
import { statefulSet } from '../support/jobs.js';
import { create, newNamespace } from '../support/kube.js';
import { logOf, running, sh } from '../support/pods.js';
import { eventually } from '../support/shell.js';
import { useInstalledJobssh } from './installed.js';

useInstalledJobssh();

// a-3's logins print something. The volume /small is full on a-3.
const START = `case $(hostname) in
    a-3) sed -i '1i printf welcome' /home/mpiuser/.bashrc; head -c 900k /dev/zero >/small/ballast ;;
  esac
  exec /etc/jobssh/serve`;

let pods;
beforeAll(async () => {
  const namespace = await newNamespace();
  const pod = {
    securityContext: { runAsUser: 1000 },
    volumes: [{ name: 'small', emptyDir: { medium: 'Memory', sizeLimit: '1Mi' } }],
    container: {
      command: ['sh', '-c', START],
      env: [{ name: 'JOBSSH_FAN_OUT', value: '2' }],
      volumeMounts: [{ name: 'small', mountPath: '/small' }],
    },
  };
  await create(namespace, statefulSet('a', { toolkit: 'true', 'key-type': 'ecdsa' }, { replicas: 4, pod }));
  pods = await running(namespace, 'a', 4);
  await sh(pods[0], '/etc/jobssh/wait');
});

const OK = { code: 0, stdout: '', stderr: '' };
const everywhere = async (script) =>
  (await Promise.all(pods.map((pod) => sh(pod, script)))).map(({ stdout }) => stdout);
const leftOver = async () => (await everywhere('find /tmp /small -name ".jobssh-copy*"')).join('');

/** A name that is trouble for a shell. */
const ODD = String.raw`name=$(printf '%s\n%s' '-it'\''s $HOME *' 'a\tb'); cd /tmp`;
const DESCRIBE = String.raw`{ find . -printf '%p %y %m %l\n'; find . -type f -printf '%p %n %Ts ' -exec cksum {} \; ; } | sort`;

test('spread goes down the tree with modes, times and links, and gather brings it back', async () => {
  const make = `${ODD}; mkdir -p -- "$name/empty" "$name/sub"; cd "./$name"
    head -c 3M /dev/urandom >big; echo true >run; chmod 750 run; touch -d 2001-02-03 run; ln run twin
    ln -s /nowhere link; touch .hidden sub/${'long'.repeat(40)}; ${DESCRIBE}`;
  const { stdout: made } = await sh(pods[0], make);
  expect(made).toContain('./link l 777 /nowhere');
  const logins = async () => (await logOf(pods[2])).split(`from ${pods[0].status.podIP} `).length;
  const before = await logins();

  expect(await sh(pods[0], `${ODD}; /etc/jobssh/spread -- "$name/"`)).toEqual(OK);
  expect(await everywhere(`${ODD}; cd "./$name" && ${DESCRIBE}`)).toEqual([made, made, made, made]);
  expect(await logins()).toBe(before);

  expect(await sh(pods[0], `${ODD}; cd "./$name" && /etc/jobssh/gather . /tmp/back`)).toEqual(OK);
  const back = `${ODD}; for host in a-0 a-1 a-2 a-3; do (cd "back/$host/$name" && ${DESCRIBE}); done`;
  expect((await sh(pods[0], back)).stdout).toBe(made.repeat(4));
  expect(await leftOver()).toBe('');
});

test("spread into a volume replaces its files, keeps a host's own and does not pass those on", async () => {
  await sh(pods[1], 'mkdir /small/d; echo old >/small/d/f; touch /small/d/own');
  expect(await sh(pods[0], 'cd /small; mkdir d; echo new >d/f; /etc/jobssh/spread .')).toEqual(OK);
  expect(await everywhere('cd /small/d; cat f; ls')).toEqual(['new\nf\n', 'new\nf\nown\n', 'new\nf\n', 'new\nf\n']);
});

test('a host that has no room or lacks the file is named, and the others are served', async () => {
  expect(await sh(pods[0], 'head -c 400k /dev/zero >/small/f; /etc/jobssh/spread /small/f; echo $?')).toMatchObject({
    stdout: '1\n',
    stderr: 'jobssh spread: a-3 has no room for /small/f.\njobssh spread: /small/f did not reach 1 host(s): a-3\n',
  });
  expect(await sh(pods[0], 'cd /tmp; /etc/jobssh/gather /small/f some; echo $?; stat -c "%n %s" some/*/*')).toEqual({
    code: 0,
    stdout: '1\nsome/a-0/f 409600\nsome/a-1/f 409600\nsome/a-2/f 409600\n',
    stderr: 'jobssh gather: a-3 has no /small/f.\njobssh gather: /small/f did not come from 1 host(s): a-3\n',
  });
  expect(await sh(pods[0], '/etc/jobssh/spread /none; echo $?')).toMatchObject({
    stdout: '1\n',
    stderr: 'jobssh spread: a-0 has no /none.\n',
  });
  expect(await leftOver()).toBe('');
});

test('a copy that lacks an unreadable file appears nowhere', async () => {
  const make = 'mkdir /tmp/part; touch /tmp/part/open /tmp/part/shut; chmod 0 /tmp/part/shut';
  const { code, stderr } = await sh(pods[0], `${make}; /etc/jobssh/spread /tmp/part`);
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/a-0: .*shut.*Permission denied/) });
  expect(await everywhere('ls /tmp/part')).toEqual(['open\nshut\n', '', '', '']);
  await sh(pods[2], make);
  expect(await sh(pods[1], '/etc/jobssh/gather /tmp/part /tmp/parts; echo $?; ls -A /tmp/parts')).toMatchObject({
    stdout: '1\n',
  });
});

test('a copy that is interrupted leaves the old file, and nothing else', async () => {
  await everywhere('echo old >/tmp/huge');
  const script = `truncate -s 50G /tmp/huge; /etc/jobssh/spread /tmp/huge & sending=$!
    until ssh a-1 'test -s /tmp/.jobssh-copy.*/copy'; do sleep 0.1; done; kill $sending; wait $sending`;
  expect((await sh(pods[0], script)).code).toBe(143);
  await eventually(async () => expect(await leftOver()).toBe(''));
  expect((await everywhere('head -c 4 /tmp/huge')).slice(1)).toEqual(['old\n', 'old\n', 'old\n']);
});
