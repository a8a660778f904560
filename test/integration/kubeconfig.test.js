// Each case asks kubectl too, since the promise is to find the cluster as it does.
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import tls from 'node:tls';
import { suspendedJob, unannotated } from '../support/jobs.js';
import { SERVER, create, kubeconfigFor, kubectl, newNamespace, removeNamespaces } from '../support/kube.js';
import { useProxy } from '../support/outside.js';
import { eventually, jobssh, must, run, scratch } from '../support/shell.js';

const directory = scratch();
const ADMIN = JSON.parse(kubeconfigFor()).users[0].user;
const API_VERSION = 'client.authentication.k8s.io/v1';
let namespace;

function file(name, content) {
  writeFileSync(`${directory}/${name}`, content, { mode: 0o700 });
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
  await kubectl(
    namespace,
    'create',
    'rolebinding',
    'viewer',
    '--role=viewer',
    '--group=équipe',
    `--serviceaccount=${namespace}:viewer`,
  );
  await kubectl(namespace, 'create', 'serviceaccount', 'viewer');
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

test('a token in the kubeconfig wins over a credential plugin, which is not run', async () => {
  const answer = JSON.stringify({ apiVersion: API_VERSION, kind: 'ExecCredential', status: { token: ADMIN.token } });
  const command = file('loud', `#!/bin/sh\necho 'Log in' >&2; echo '${answer}'\n`);
  const exec = { apiVersion: API_VERSION, command, interactiveMode: 'Never' };
  expect(await readers(kubeconfigFor({ ...ADMIN, exec }))).toEqual({ ...BOTH, stderr: '' });
  expect(await readers(kubeconfigFor({ token: 'stale', exec }))).toMatchObject(NEITHER);
});

describe("with a company's own CA", () => {
  const at = (name) => `${directory}/${name}`;
  const servers = [];
  let identity, front;

  async function listen(server) {
    servers.push(server);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return `https://127.0.0.1:${server.address().port}`;
  }

  beforeAll(async () => {
    const script = `mkdir cas
      issue() { n=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$n -keyout $n.key -out $n.crt "$@"; }
      issue root; issue other; issue middle -CA root.crt -CAkey root.key; cp root.crt cas/
      issue leaf -CA middle.crt -CAkey middle.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE`;
    await must('sh', ['-ec', script], { cwd: directory });
    identity = {
      key: readFileSync(at('leaf.key')),
      cert: `${readFileSync(at('leaf.crt'))}${readFileSync(at('middle.crt'))}`,
    };
    const real = {
      host: '127.0.0.1',
      port: new URL(SERVER.server).port,
      ca: atob(SERVER['certificate-authority-data']),
    };
    front = await listen(
      tls.createServer(identity, (client) => {
        const upstream = tls.connect(real).on('error', () => client.destroy());
        client
          .on('error', () => upstream.destroy())
          .pipe(upstream)
          .pipe(client);
      }),
    );
  });
  afterAll(() => servers.forEach((server) => server.close().unref()));

  const UNKNOWN = { ...NEITHER, stderr: expect.stringMatching(/certificate; .*certificate-authority/) };
  test.each([
    ['an intermediate is enough', 'middle.crt', {}, BOTH],
    ['another CA is not', 'other.crt', { SSL_CERT_FILE: at('root.crt') }, UNKNOWN],
    ['SSL_CERT_FILE serves a kubeconfig with none', undefined, { SSL_CERT_FILE: at('root.crt') }, BOTH],
    ['so does SSL_CERT_DIR', undefined, { SSL_CERT_DIR: `/absent:${at('cas')}` }, BOTH],
    ['nothing else does', undefined, { SSL_CERT_FILE: at('other.crt') }, UNKNOWN],
  ])('%s', async (_name, ca, env, expected) => {
    const cluster = { server: front, 'certificate-authority': ca };
    expect(await readers(kubeconfigFor(ADMIN, cluster), [], env)).toMatchObject(expected);
  });

  test("an oidc provider's token is used, and renewed so that kubectl can go on with the kubeconfig", async () => {
    // A service account's token is a JWT that the API server takes.
    const fresh = (await kubectl(namespace, 'create', 'token', 'viewer')).trim();
    const expired = `e30.${Buffer.from('{"exp":1}').toString('base64url')}.x`;
    let renewals = 0;
    const issuer = await listen(
      https.createServer(identity, async (request, response) => {
        const answer = (code, body) =>
          response.writeHead(code, { 'Content-Type': 'application/json' }).end(JSON.stringify(body));
        if (request.method === 'GET') return answer(200, { issuer, token_endpoint: `${issuer}/token` });
        const isKnown = request.headers.authorization === `Basic ${btoa('cli:secret')}`;
        if (!isKnown || !(await text(request)).includes(`refresh_token=r${renewals}`))
          return answer(400, { error: 'invalid_grant' });
        answer(200, { access_token: 'a', token_type: 'Bearer', id_token: fresh, refresh_token: `r${++renewals}` });
      }),
    );
    const provider = {
      'idp-issuer-url': issuer,
      'idp-certificate-authority': at('root.crt'),
      'client-id': 'cli',
      'client-secret': 'secret',
    };
    const withToken = (token) =>
      kubeconfigFor({
        'auth-provider': { name: 'oidc', config: { ...provider, 'id-token': token, 'refresh-token': 'r0' } },
      });
    expect(await readers(withToken(fresh))).toMatchObject(BOTH);
    expect(renewals).toBe(0);

    const args = ['--kubeconfig', file('config', withToken(expired)), '-n', namespace, 'status', 'job/j'];
    expect((await jobssh(args, { env: { PATH: directory } })).stderr).toMatch(/oidc id-token has expired.*no kubectl/);
    expect((await jobssh(args)).stdout).toContain('jobssh is not enabled');
    expect([renewals, readFileSync(at('config'), 'utf8')]).toEqual([1, expect.stringContaining('refresh-token: r1')]);
    expect(await readers(withToken(expired))).toEqual({
      ...NEITHER,
      stderr: expect.stringMatching(/^error: .*oidc id-token has expired.*invalid_grant.*log in again\n$/),
    });
  });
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
