// Who gets in, when the image itself holds keys and passwords.
import { imageWith } from '../support/images.js';
import { SERVE, STOCK_SSHD } from '../support/jobs.js';
import { create, newNamespace, secretWith } from '../support/kube.js';
import { expectLogin, logOf, running, sh } from '../support/pods.js';
import { eventually } from '../support/shell.js';
import { single, useInstalledJobssh } from './installed.js';

useInstalledJobssh();

/** One key pair opens both accounts, by every way that sshd has, and so does a password. */
const BAKE = `useradd -m -u 1234 -s /bin/bash app; printf 'root:word\\napp:word\\n' | chpasswd
  mkdir -p /root/.ssh /etc/ssh/keys; cd /root/.ssh; ssh-keygen -qt ed25519 -N '' -f id_ed25519
  ssh-keygen -qs id_ed25519 -I baked -n root,app id_ed25519.pub
  for file in authorized_keys authorized_keys2 /etc/ssh/keys/app /etc/ssh/ca.pub; do cp id_ed25519.pub $file; done
  cp -r /root/.ssh /home/app; chown -R app /home/app
  printf '#!/bin/sh\\necho word\\n' >/askpass; chmod +x /askpass
  printf '%s\\n' 'PermitRootLogin yes' 'TrustedUserCAKeys /etc/ssh/ca.pub' 'AuthorizedKeysCommand /bin/cat /etc/ssh/ca.pub' \\
    'AuthorizedKeysCommandUser nobody' 'Match User app' 'AuthorizedKeysFile /etc/jobssh-keys/authorized_keys /etc/ssh/keys/%u' \\
    'AuthenticationMethods any' 'PasswordAuthentication yes' >>/etc/ssh/sshd_config`;
const baked = () => imageWith('baked', BAKE);
const bakedWithNoInclude = () => imageWith('baked-no-include', `${BAKE}; sed -i /^Include/d /etc/ssh/sshd_config`);
const APP = { securityContext: { runAsUser: 1234 } };
const FS_GROUP = { securityContext: { fsGroup: 2000 } };

let stranger, authorsKey;

/** A pod of that image in another namespace. It also has a key that is in no image. */
beforeAll(async () => {
  const namespace = await newNamespace();
  const containers = [{ name: 'main', image: await baked(), command: ['sleep', 'infinity'] }];
  const metadata = { name: 'stranger', labels: { 'jobssh.dev/job-name': 'stranger' } };
  await create(namespace, { apiVersion: 'v1', kind: 'Pod', metadata, spec: { containers } });
  [stranger] = await running(namespace, 'stranger', 1);
  authorsKey = (await sh(stranger, "ssh-keygen -qt ecdsa -N '' -f /author && cat /author.pub")).stdout.trim();
}, 300_000);

/** The account that lets the stranger in, or why none does. With no `key` it tries all that its image has. */
async function tryLogin({ status }, user, key) {
  const options = `-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR`;
  const only = key ? `-i ${key} -o IdentitiesOnly=yes -o BatchMode=yes` : '-o NumberOfPasswordPrompts=1';
  const script = `SSH_ASKPASS=/askpass SSH_ASKPASS_REQUIRE=force ssh ${options} ${only} ${user}@${status.podIP} id -un`;
  const { stdout, stderr } = await sh(stranger, script);
  return stdout.trim() || /Permission denied/.exec(stderr)?.[0] || stderr;
}

const startedBy = (command, first) => ['sh', '-c', `${first}; exec "$@"`, 'sh', ...command];
/** As many entrypoints do. */
const AUTHORIZE_OWN = 'cat ~/.ssh/id_ed25519.pub >>~/.ssh/authorized_keys';

test.concurrent.each([
  ['plain root', 'serve', {}, {}],
  ['plain root', 'a stock sshd', {}, {}],
  ['root with the toolkit', 'serve', { toolkit: 'true' }, {}, 'root'],
  ['root with fsGroup', 'a stock sshd', {}, FS_GROUP, 'root'],
  ['another user', 'serve', {}, APP, 'app'],
  ['another user', 'a stock sshd', {}, APP, 'app'],
])("as %s under %s, the image's secrets open nothing", async (_name, server, options, pod, adder) => {
  const start = server === 'serve' ? SERVE : STOCK_SSHD;
  const command = adder ? startedBy(start, `${AUTHORIZE_OWN}; echo '${authorsKey}' >>~/.ssh/authorized_keys`) : start;
  const own = await single(options, { ...pod, container: { image: await baked(), command } });
  await expectLogin(own, 'a-0');
  for (const user of ['root', 'app']) expect(await tryLogin(own, user)).toBe('Permission denied');
  expect(await logOf(own)).not.toMatch(/AuthorizedKeysCommand|error/);
  // A key that was added at run time opens the pod's user, and nobody else.
  for (const user of adder ? ['root', 'app'] : [])
    expect(await tryLogin(own, user, '/author')).toBe(user === adder ? user : 'Permission denied');
});

test.concurrent('a config with no Include, whose Match block names other keys, opens nothing either', async () => {
  const container = { image: await bakedWithNoInclude(), command: STOCK_SSHD };
  const own = await single({ toolkit: 'true' }, { container });
  await expectLogin(own, 'app@a-0', 'a-0');
  const others = '-F /dev/null -o StrictHostKeyChecking=no -o IdentitiesOnly=yes -i /root/.ssh/id_ed25519';
  const script = `SSH_ASKPASS=/askpass SSH_ASKPASS_REQUIRE=force ssh ${others} app@localhost true`;
  expect((await sh(own, script)).stderr).toContain('Permission denied (publickey)');
});

test.concurrent.each(['authorized_keys', 'authorized_keys2'])('a mounted %s opens plain root', async (file) => {
  const namespace = await newNamespace();
  await create(namespace, secretWith('mine', { key: authorsKey }));
  const volumeMounts = [{ name: 'mine', mountPath: `/root/.ssh/${file}`, subPath: 'key' }];
  const volumes = [{ name: 'mine', secret: { secretName: 'mine' } }];
  const own = await single({}, { volumes, container: { image: await baked(), volumeMounts } }, namespace);
  await expectLogin(own, 'a-0');
  expect([await tryLogin(own, 'root', '/author'), await tryLogin(own, 'root')]).toEqual(['root', 'Permission denied']);
});

test.concurrent('plain root can add a key to authorized_keys2, where the image has none', async () => {
  const own = await single();
  await expectLogin(own, 'a-0');
  await sh(own, `echo '${authorsKey}' >~/.ssh/authorized_keys2`);
  expect(await tryLogin(own, 'root', '/author')).toBe('root');
});

test.concurrent("image-keys: trust lets the image's keys in", async () => {
  const own = await single({ toolkit: 'true', 'image-keys': 'trust' }, { container: { image: await baked() } });
  for (const user of ['root', 'app'])
    await eventually(async () => expect(await tryLogin(own, user, '/root/.ssh/id_ed25519')).toBe(user));
});

test.concurrent('an image whose ~/.ssh/config checks no host still has its peers checked, and only them', async () => {
  const script = `useradd -m -u 1234 app; cd /home/app; mkdir .ssh; echo 'StrictHostKeyChecking no' >.ssh/config; chown -R app .`;
  const own = await single({}, { ...APP, container: { image: await imageWith('unchecked', script) } });
  await expectLogin(own, 'a-0');
  const { stdout } = await sh(own, 'for host in a-0 git.example.com; do ssh -G $host | grep stricthost; done');
  expect(stdout).toBe('stricthostkeychecking true\nstricthostkeychecking false\n');
});

/** Prints those of the system's files that this user can write, or make writable, by any path that leads to them. */
const WRITABLE = `for file in /etc/passwd /etc/ssh/* /etc/ssh/*/* /usr/local/bin/* /etc/jobssh-places /etc/jobssh-keys/root-only; do
  [ ! -e $file ] || ! chmod u+w $file 2>/dev/null || echo $file; done
  find /etc/jobssh-places /etc/jobssh-keys -samefile /etc/passwd -writable 2>/dev/null; true`;

test.concurrent.each([
  ['a known uid', {}, 1234],
  ['an unknown uid', {}, 54321],
  ['an unknown uid with the toolkit', { toolkit: 'true' }, 54321],
])("%s can write none of the system's files", async (_name, options, runAsUser) => {
  const own = await single(options, {
    securityContext: { runAsUser },
    container: { image: await bakedWithNoInclude() },
  });
  await expectLogin(own, 'a-0');
  expect(await sh(own, WRITABLE)).toMatchObject({ code: 0, stdout: '' });
});

test.concurrent.each([{}, { toolkit: 'true' }])(
  'with %j an entrypoint adds its uid through group 0',
  async (options) => {
    const image = await imageWith('group-0', 'chmod g=u /etc/passwd');
    const command = startedBy(SERVE, 'echo "extra:x:$(id -u):0::/tmp:/bin/sh" >>/etc/passwd || exit 1');
    const own = await single(options, { securityContext: { runAsUser: 54321 }, container: { image, command } });
    await expectLogin(own, 'a-0');
    expect((await sh(own, 'id -u extra')).stdout).toBe('54321\n');
  },
);
