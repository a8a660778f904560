// What a user on a laptop has: a state directory, a printed ssh config, and a role.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { create, kubectl } from './kube.js';
import { eventually, must, run } from './shell.js';

/** Writes the job's ssh config into the directory, where its key goes too, and gives the file's path. */
export async function printSshConfig(directory, name, args, env) {
  const text = await must(process.execPath, ['dist/jobssh.js', 'ssh-config', ...args], {
    env: { XDG_STATE_HOME: join(directory, 'state of 100%'), ...env },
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
