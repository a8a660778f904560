// Copies from outside the cluster. It needs a cluster with a node, and jobssh installed from its image.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { statefulSet } from '../test/support/jobs.js';
import { create, newNamespace, remove } from '../test/support/kube.js';
import { printSshConfig } from '../test/support/outside.js';
import { running } from '../test/support/pods.js';
import { must } from '../test/support/shell.js';
import { race, show } from './figures.js';

const MEGABYTES = 200;
const ROUNDS = 9;

const speed = (ms) => (MEGABYTES * 1000) / ms;

function raceScripts(scripts, env) {
  return race(
    ROUNDS,
    scripts.map((script) => () => must('sh', ['-ec', script], { env })),
  );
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

    const [login, exec] = await raceScripts(['ssh -F "$CONFIG" "$HOST" true', `${kubectl} -- true`], env);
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
      const [ours, theirs] = await raceScripts(scripts, env);
      show(`scp of ${MEGABYTES} MB ${direction}, with its login`, speed(ours), 'MB/s', {
        'kubectl exec': speed(theirs),
      });
      show('  less the time of an empty command', speed(ours - login), 'MB/s', {
        'kubectl exec': speed(theirs - exec),
      });
    }
    await must('cmp', [join(directory, 'big'), join(directory, 'ours')]);
  } finally {
    rmSync(directory, { recursive: true, force: true });
    await remove('namespaces', undefined, namespace);
  }
}
