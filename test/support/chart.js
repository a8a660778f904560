import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { must, run } from './shell.js';

export const HOME = 'jobssh-system';
export const ACCOUNT = `system:serviceaccount:${HOME}:jobssh`;
export const CACHE = process.env.JOBSSH_CACHE ?? '/var/tmp/jobssh-cache';
export const HELM_3 = `${CACHE}/helm3/bin/helm`;
export const NODE_24 = `${CACHE}/node/bin/node`;
export const MEMORY_LIMIT_MIB = parseInt(
  parse(readFileSync('charts/jobssh/values.yaml', 'utf8')).resources.limits.memory,
);

export function installChart(values = {}, { helm = 'helm', flags = [] } = {}) {
  const args = [
    'upgrade',
    '--install',
    'jobssh',
    'charts/jobssh',
    '-n',
    HOME,
    '--create-namespace',
    '--reset-values',
    '-f',
    '-',
  ];
  return must(helm, [...args, '--set', 'image.repository=jobssh', '--set', 'image.tag=dev', ...flags], {
    input: JSON.stringify(values),
  });
}

export function uninstallChart(helm = 'helm') {
  return must(helm, ['uninstall', 'jobssh', '-n', HOME, '--ignore-not-found']);
}

/** Whether RBAC lets jobssh do this, in the words of `kubectl auth can-i`. */
export async function may(...words) {
  return (await run('kubectl', ['auth', 'can-i', `--as=${ACCOUNT}`, ...words])).stdout.trim() === 'yes';
}
