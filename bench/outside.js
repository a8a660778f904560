// Copies from outside the cluster. It needs a cluster with a node, and jobssh installed from its image.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { statefulSet } from '../test/support/jobs.js';
import { create, newNamespace, remove } from '../test/support/kube.js';
import { printSshConfig } from '../test/support/outside.js';
import { running } from '../test/support/pods.js';
import { must } from '../test/support/shell.js';
import { median, show, timed } from './figures.js';

const MEGABYTES = 200;
const ROUNDS = 5;

/** The median time of each script. They take turns, so that a slow moment of the machine hits all alike. */
async function race(scripts, env) {
  const times = scripts.map(() => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, script] of scripts.entries()) {
      times[index].push(await timed(() => must('sh', ['-ec', script], { env })));
    }
  }
  return times.map(median);
}

/** Each time is the whole command's, from its start to its exit. */
export async function outside() {
  const directory = mkdtempSync(join(tmpdir(), 'jobssh-bench-'));
  const namespace = await newNamespace();
  try {
    await create(namespace, statefulSet('a', {}, { replicas: 1 }));
    await running(namespace, 'a', 1);
    const config = await printSshConfig(directory, 'config', ['-n', namespace, 'a']);
    const env = { CONFIG: config, HOST: `a-0.${namespace}.jobssh`, DIR: directory };
    const kubectl = `kubectl exec -n ${namespace} a-0`;
    await must('sh', ['-c', `head -c ${MEGABYTES}000000 /dev/urandom >"$DIR/big"`], { env });

    const [login, exec] = await race(['ssh -F "$CONFIG" "$HOST" true', `${kubectl} -- true`], env);
    show('a login from outside', login, 'ms', { 'kubectl exec': exec });
    const copies = {
      'into a pod': [
        'scp -F "$CONFIG" "$DIR/big" "$HOST:/tmp/ours"',
        `${kubectl} -i -- sh -c 'cat >/tmp/theirs' <"$DIR/big"`,
      ],
      'out of a pod': [
        'scp -F "$CONFIG" "$HOST:/tmp/ours" "$DIR/ours"',
        `${kubectl} -- cat /tmp/theirs >"$DIR/theirs"`,
      ],
    };
    for (const [direction, scripts] of Object.entries(copies)) {
      const [ours, theirs] = (await race(scripts, env)).map((ms) => (MEGABYTES * 1000) / ms);
      show(`scp of ${MEGABYTES} MB ${direction}, with its login`, ours, 'MB/s', { 'kubectl exec': theirs });
    }
    await must('cmp', [join(directory, 'big'), join(directory, 'ours')]);
  } finally {
    rmSync(directory, { recursive: true, force: true });
    await remove('namespaces', undefined, namespace);
  }
}
