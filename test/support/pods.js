import { get, list, open, pathTo, request } from './kube.js';
import { eventually, run } from './shell.js';

/** The job's pods, in order of name, once `count` of them run. */
export function running(namespace, job, count) {
  return eventually(async () => {
    const pods = await list('pods', namespace, `jobssh.dev/job-name=${job}`);
    const up = pods.filter(({ metadata, status }) => status.phase === 'Running' && !metadata.deletionTimestamp);
    if (up.length !== count) {
      const states = pods.map(({ status }) =>
        [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])].map(({ state }) => state),
      );
      throw new Error(`${up.length} of ${count} pods run: ${JSON.stringify(states)}`);
    }
    return up.sort((a, b) => a.metadata.name.localeCompare(b.metadata.name));
  }, 120);
}

/** On a busy machine a peer can be late enough for this notice. */
const STILL_WAITING = /^jobssh( wait| run)?: still waiting for .*\n/gm;

/** Runs a shell script in a pod's container. */
export async function sh({ metadata, spec }, script, container = spec.containers[0].name) {
  const result = await run('kubectl', [
    '-n',
    metadata.namespace,
    'exec',
    metadata.name,
    '-c',
    container,
    '--',
    'sh',
    '-c',
    script,
  ]);
  return { ...result, stderr: result.stderr.replace(STILL_WAITING, '') };
}

const logPath = ({ metadata, spec }) =>
  `${pathTo('pods', metadata.namespace, metadata.name)}/log?container=${spec.containers[0].name}`;

/** On a busy machine Open MPI loses a harmless race with its own child, and says so. */
const SETPGID = /^.* Warning: setpgid.*\n/gm;

export async function logOf(pod) {
  return (await request('GET', logPath(pod))).replace(SETPGID, '').replace(STILL_WAITING, '');
}

/** `text` is a string or a pattern. */
export function logShows(pod, text) {
  return eventually(async () => expect(await logOf(pod)).toMatch(text), 150);
}

/** For a pod that is about to be deleted: `whole` resolves with its log once it has ended. */
export async function followLog(pod) {
  const response = await open('GET', `${logPath(pod)}&follow=true`);
  return { whole: response.toArray().then((chunks) => Buffer.concat(chunks).toString()) };
}

/** The exit status of the pod's first container, once it has one. */
export function exitOf({ metadata }) {
  const status = async () => (await get('pods', metadata.namespace, metadata.name)).status.containerStatuses[0];
  return eventually(async () => (await status()).state.terminated?.exitCode, 150);
}

/** The phase of the pod whose name starts so, once it has ended, and what its command printed. */
export async function ended(namespace, prefix) {
  const isIt = ({ metadata, status }) =>
    metadata.name.startsWith(prefix) && ['Succeeded', 'Failed'].includes(status.phase);
  const pod = await eventually(async () => (await list('pods', namespace)).find(isIt) ?? false, 150);
  return { phase: pod.status.phase, log: (await logOf(pod)).replace(/^jobssh run: .*\n/gm, '') };
}

/** A login that says nothing but the peer's name. */
export async function expectLogin(pod, host, name = host, options = '') {
  expect(await sh(pod, `ssh ${options} ${host} hostname`)).toEqual({ code: 0, stdout: `${name}\n`, stderr: '' });
}
