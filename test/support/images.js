import { readFileSync } from 'node:fs';
import { must } from './shell.js';

const made = new Map();

/** An image as a Dockerfile would make it: `script` runs as root in test.local/BASE:1. Each name is built once. */
export function imageWith(name, script, { base = 'mpi', user = '', env = [] } = {}) {
  if (!made.has(name))
    made.set(name, must('test/cluster/cluster', ['derive', base, name, user, ...env], { input: script }));
  return made.get(name).then(() => `test.local/${name}:1`);
}

/** For `imageWith`: takes OpenSSH and pdsh out of the MPI image. */
export const NO_SSH = readFileSync('test/cluster/no-ssh.sh', 'utf8');

/** For `imageWith`: a key pair that lets root in, as many MPI images have. */
export const KEY_PAIR =
  "mkdir -p ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id_ed25519; cp ~/.ssh/id_ed25519.pub ~/.ssh/authorized_keys";
