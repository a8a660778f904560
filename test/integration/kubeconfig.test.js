// Each case asks kubectl too, since the promise is to find the cluster as it does.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { suspendedJob, unannotated } from '../support/jobs.js';
import { SERVER, create, kubeconfigFor, kubectl, newNamespace, removeNamespaces } from '../support/kube.js';
import { useProxy } from '../support/outside.js';
import { eventually, jobssh, run, scratch } from '../support/shell.js';

const directory = scratch();
const ADMIN = JSON.parse(kubeconfigFor()).users[0].user;
const API_VERSION = 'client.authentication.k8s.io/v1';
let namespace;

function file(name, text) {
  writeFileSync(`${directory}/${name}`, text, { mode: 0o700 });
  return `${directory}/${name}`;
}

/** Whether kubectl and jobssh can read the job. It has no annotation, so jobssh exits with 1 if it can. */
async function readers(config, flags = [], env = {}) {
  const args = ['--kubeconfig', file('config', config), '-n', namespace, ...flags];
  const [theirs, ours] = await Promise.all([
    run('kubectl', [...args, '--request-timeout=20s', 'get', 'job/j'], { env }),
    jobssh([...args, 'status', 'job/j'], { env }),
  ]);
  return { kubectl: theirs.code === 0, jobssh: ours.stdout.includes('jobssh is not enabled'), stderr: ours.stderr };
}
const BOTH = { kubectl: true, jobssh: true };
const NEITHER = { kubectl: false, jobssh: false };

beforeAll(async () => {
  namespace = await newNamespace();
  await create(namespace, unannotated(suspendedJob('j')));
  await kubectl(namespace, 'create', 'role', 'viewer', '--verb=get', '--resource=jobs.batch');
  await kubectl(namespace, 'create', 'rolebinding', 'viewer', '--role=viewer', '--group=équipe');
  await eventually(() => kubectl(namespace, 'get', 'job/j', '--as=x', '--as-group=équipe'));
});
afterAll(removeNamespaces);

test('a tokenFile is read, relative to the kubeconfig', async () => {
  file('token', `${ADMIN.token}\n`);
  expect(await readers(kubeconfigFor({ tokenFile: 'token' }))).toMatchObject(BOTH);
  expect(await readers(kubeconfigFor({ tokenFile: 'absent' }))).toEqual({
    ...NEITHER,
    stderr: expect.stringMatching(/^error: cannot get credentials .*absent.*\n$/),
  });
});

test.each([
  [{ as: 'x', 'as-groups': ['other', 'équipe'], 'as-uid': '7', 'as-user-extra': { 'a.com/b': ['c'] } }, [], BOTH],
  [{ as: 'x' }, [], NEITHER],
  [{}, ['--as', 'x', '--as-group', 'équipe', '--as-group=other'], BOTH],
  [{}, ['--as', 'x'], NEITHER],
  [{ as: 'x', 'as-groups': ['équipe'] }, ['--as-group=other'], NEITHER],
  [{}, ['--as-group=équipe'], { ...NEITHER, stderr: expect.stringContaining('add --as') }],
])('impersonation by %j and %j', async (user, flags, expected) => {
  expect(await readers(kubeconfigFor({ ...ADMIN, ...user }), flags)).toMatchObject(expected);
});

test('a user who may not impersonate is told so', async () => {
  const token = (await kubectl(namespace, 'create', 'token', 'default')).trim();
  expect(await readers(kubeconfigFor({ token }), ['--as=x'])).toEqual({
    ...NEITHER,
    stderr: expect.stringMatching(/^error: .*cannot impersonate.*\n$/),
  });
});

test('a credential plugin is found beside the kubeconfig, learns of the cluster, and can talk to the user', async () => {
  mkdirSync(`${directory}/bin`);
  const answer = JSON.stringify({ apiVersion: API_VERSION, kind: 'ExecCredential', status: { token: ADMIN.token } });
  file('bin/plugin', `#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >>"$LOG"; echo 'Open this page' >&2; echo '${answer}'\n`);
  const env = [{ name: 'LOG', value: `${directory}/log` }];
  const exec = {
    apiVersion: API_VERSION,
    command: 'bin/plugin',
    env,
    provideClusterInfo: true,
    interactiveMode: 'Never',
  };
  expect(await readers(kubeconfigFor({ exec }))).toEqual({ ...BOTH, stderr: 'Open this page\n' });
  const [first, ...others] = readFileSync(`${directory}/log`, 'utf8').match(/.+/g).map(JSON.parse);
  expect(others).toMatchObject([{ kind: 'ExecCredential', spec: { cluster: SERVER, interactive: false } }]);
  expect(first).toMatchObject({ kind: 'ExecCredential', spec: { cluster: SERVER, interactive: false } });
});

describe('a proxy', () => {
  const { behind, url } = useProxy();
  const variables = (set) => ({ HTTPS_PROXY: '', https_proxy: '', NO_PROXY: '', no_proxy: '', ...set });

  test.each([
    ['HTTPS_PROXY is used', () => [behind, { HTTPS_PROXY: url() }], BOTH],
    ['https_proxy is used', () => [behind, { https_proxy: url(), no_proxy: 'other.invalid' }], BOTH],
    ['NO_PROXY excludes a domain', () => [behind, { HTTPS_PROXY: url(), NO_PROXY: 'x, cluster.invalid' }], NEITHER],
    [
      'proxy-url wins',
      () => [
        { ...behind, 'proxy-url': url() },
        { HTTPS_PROXY: url('no'), NO_PROXY: '*' },
      ],
      BOTH,
    ],
    ['this machine is reached directly', () => [SERVER, { HTTPS_PROXY: url('no') }], BOTH],
  ])('%s', async (_name, setting, expected) => {
    const [cluster, set] = setting();
    expect(await readers(kubeconfigFor(ADMIN, cluster), [], variables(set))).toMatchObject(expected);
  });

  test('that refuses is named, and its password is not', async () => {
    const { stderr } = await readers(kubeconfigFor(ADMIN, behind), [], variables({ HTTPS_PROXY: url('hunter2') }));
    expect(stderr).toMatch(/through the proxy 127\.0\.0\.1:\d+: .*407/);
    expect(stderr).not.toContain('hunter2');
  });
});
