// What a user on a laptop has: a state directory, a printed ssh config, and a role.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { SERVER, create, kubectl } from './kube.js';
import { eventually, must, run } from './shell.js';

/** Writes the job's ssh config into the directory, where its key goes too, and gives the file's path. */
export async function printSshConfig(directory, name, args, env) {
  const text = await must(process.execPath, ['dist/jobssh.js', 'ssh-config', ...args], {
    env: { XDG_STATE_HOME: join(directory, 'state\\of 100%'), ...env },
  });
  writeFileSync(join(directory, name), text, { mode: 0o600 });
  return join(directory, name);
}

/** Makes a user for `--as` who has these rights in the namespace and no others. `rights` maps resources to verbs. */
export async function userWith(namespace, name, rights) {
  const apiVersion = 'rbac.authorization.k8s.io/v1';
  const rules = Object.entries(rights).map(([resource, verbs]) => ({ apiGroups: ['*'], resources: [resource], verbs }));
  await create(namespace, { apiVersion, kind: 'Role', metadata: { name }, rules });
  await kubectl(namespace, 'create', 'rolebinding', name, `--role=${name}`, `--user=${name}`);
  const [[resource, [verb]]] = Object.entries(rights);
  const [plural, subresource = ''] = resource.split('/');
  const question = ['auth', 'can-i', '-n', namespace, `--as=${name}`, verb, plural, `--subresource=${subresource}`];
  await eventually(async () => (await run('kubectl', question)).code === 0);
  return `--as=${name}`;
}

/** An HTTP proxy with a password. `behind` is the cluster under a name that only the proxy can reach. */
export function useProxy() {
  const proxy = createServer().on('connect', ({ headers }, client) => {
    client.on('error', () => undefined);
    if (headers['proxy-authorization'] !== `Basic ${btoa('me:p@ss')}`) return client.end('HTTP/1.1 407 No\r\n\r\n');
    const upstream = connect(new URL(SERVER.server).port, '127.0.0.1').on('error', () => client.destroy());
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    client.pipe(upstream).pipe(client);
  });
  beforeAll(() => once(proxy.listen(0, '127.0.0.1'), 'listening'));
  afterAll(() => void proxy.close().unref());
  return {
    behind: { ...SERVER, server: 'https://api.cluster.invalid:6443', 'tls-server-name': 'kubernetes.default.svc' },
    url: (password = 'p%40ss') => `http://me:${password}@127.0.0.1:${proxy.address().port}`,
  };
}
