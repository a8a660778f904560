// The Secret of scripts that a namespace's jobs share, and which scripts a job keeps.
import { appendFileSync, cpSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { scriptsSecret, versionOfScripts } from '../../src/plan/scripts.js';
import { HOME } from '../support/chart.js';
import { statefulSet, suspendedJob, template } from '../support/jobs.js';
import {
  appears,
  apply,
  create,
  disappears,
  eventOn,
  filesOf,
  get,
  kubectl,
  list,
  newNamespace,
  patch,
  pathTo,
  remove,
  request,
  secretWith,
} from '../support/kube.js';
import { Replica, leaderAmong, stopReplicas, useJobssh } from '../support/replica.js';
import { eventually, scratch } from '../support/shell.js';

const [LABEL, NOTE] = ['jobssh.dev/scripts', 'applied.jobssh.dev/scripts'];
const AFTER_A_SWEEP_MS = 6000;
useJobssh({ defaults: { 'key-type': 'ecdsa' } }, 0);
const directory = scratch();

const scriptsIn = (namespace) => list('secrets', namespace, LABEL);
const annotate = (plural, namespace, name, annotations) =>
  patch(plural, namespace, name, { metadata: { annotations } });
/** The scripts' Secret is projected a second time, for the agent's entry alone. That is left out. */
const secretsOf = ({ spec }) =>
  spec.volumes
    .find(({ name }) => name === 'jobssh-files')
    .projected.sources.flatMap(({ secret }) => secret ?? [])
    .filter(({ items }) => items?.[0].path !== 'agent');

/** A StatefulSet `s` with one pod, and the Secret of scripts that the pod mounts. */
async function pool() {
  const namespace = await newNamespace();
  await create(namespace, statefulSet('s', {}, { replicas: 1 }));
  const pod = await appears('pods', namespace, 's-0');
  return { namespace, pod, scripts: await get('secrets', namespace, secretsOf(pod)[1].name) };
}

/** Deletes an object, and gives the one that takes its place. */
async function replaced(plural, namespace, name) {
  const { uid } = (await appears(plural, namespace, name)).metadata;
  await remove(plural, namespace, name);
  return successor(plural, namespace, name, uid);
}

function successor(plural, namespace, name, uid) {
  return eventually(async () => {
    const object = await appears(plural, namespace, name);
    return object.metadata.uid !== uid && object;
  });
}

/** Runs `work` while the replica is frozen, so that it sees only the outcome. */
function behindItsBack(replica, work) {
  replica.child.kill('SIGSTOP');
  return work().finally(() => replica.child.kill('SIGCONT'));
}

describe("after a release with other scripts, and one that kept them in the job's Secret", () => {
  const held = { serve: btoa('old serve'), prepare: btoa('old prepare') };
  let replica, kept, lost, legacy, rolledBack, crowded, before;

  /** Makes the job's Secret what 0.2.0 makes of it. */
  const toFormat1 = (namespace, notes) =>
    patch('secrets', namespace, 's-ssh', {
      metadata: { annotations: { 'jobssh.dev/format': '1', ...notes } },
      data: held,
    });

  beforeAll(async () => {
    const releaseWith = async (line) => {
      cpSync('dist', `${directory}/${line}`, { recursive: true });
      appendFileSync(`${directory}/${line}/serve.sh`, `: ${line}\n`);
      await Replica.start({ command: [process.execPath, `${directory}/${line}/jobssh.js`] });
    };
    await releaseWith('oldest');
    [lost, legacy] = await Promise.all([pool(), pool()]);
    await stopReplicas();
    await releaseWith('older');
    [kept, rolledBack, crowded] = await Promise.all([pool(), pool(), pool()]);
    await stopReplicas();

    for (const { namespace, scripts } of [lost, legacy]) await remove('secrets', namespace, scripts.metadata.name);
    await Promise.all([toFormat1(legacy.namespace, { [NOTE]: null }), toFormat1(rolledBack.namespace)]);
    await patch('pods', legacy.namespace, 's-0', { metadata: { labels: { [LABEL]: null } } });
    before = await list('secrets', kept.namespace);
    replica = await leaderAmong([await Replica.start()]);
  });
  afterAll(stopReplicas);

  test.concurrent('a job keeps its scripts, also if they are deleted, until it is moved on', async () => {
    const { namespace, scripts } = kept;
    const { name } = scripts.metadata;
    expect(secretsOf(await replaced('pods', namespace, 's-0'))[1]).toEqual({ name });
    expect(await list('secrets', namespace)).toEqual(before);
    expect((await replaced('secrets', namespace, name)).data).toEqual(scripts.data);
    await eventOn(namespace, 's', 'SecretRestored');

    await annotate('secrets', namespace, 's-ssh', { [NOTE]: 'current' });
    expect((await eventOn(namespace, 's', 'ScriptsChanged')).message).toContain('kubectl delete pod');
    await sleep(AFTER_A_SWEEP_MS);
    expect(await scriptsIn(namespace)).toHaveLength(2);
    const current = await get('secrets', namespace, secretsOf(await replaced('pods', namespace, 's-0'))[1].name);
    expect([scripts, current].map((each) => filesOf(each).serve.endsWith(': older\n'))).toEqual([true, false]);
    await disappears('secrets', namespace, name);
    expect((await get('secrets', namespace, 's-ssh')).data).toEqual(before[1].data);
  });

  test.concurrent('a job whose scripts are lost gets the current ones, and is told to restart its pods', async () => {
    const { namespace } = lost;
    expect((await eventOn(namespace, 's', 'ScriptsLost')).message).toContain(`kubectl delete pod -n ${namespace}`);
    const { name } = secretsOf(await replaced('pods', namespace, 's-0'))[1];
    expect(filesOf(await get('secrets', namespace, name)).serve).not.toContain(': old');
  });

  test.concurrent('scripts that nothing needs give way to a job that waits for room in the quota', async () => {
    const { namespace, scripts } = crowded;
    await create(namespace, {
      apiVersion: 'v1',
      kind: 'ResourceQuota',
      metadata: { name: 'two' },
      spec: { hard: { secrets: '2' } },
    });
    await eventually(async () => (await get('resourcequotas', namespace, 'two')).status.used?.secrets === '2');
    await create(namespace, suspendedJob('j'));
    await eventOn(namespace, 'j', 'SyncFailed');
    await remove('statefulsets', namespace, 's');
    await disappears('secrets', namespace, scripts.metadata.name);
    await appears('secrets', namespace, 'j-ssh');
  });

  test.concurrent('a pod is refused while a policy forbids its scripts, as in a rollback', async () => {
    const namespace = await newNamespace();
    const policy = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name: namespace } };
    const rule = { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['secrets'] };
    const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': namespace } };
    const spec = {
      matchConstraints: { resourceRules: [rule], namespaceSelector },
      validations: [{ expression: "!object.metadata.name.startsWith('jobssh-scripts-')", reason: 'Forbidden' }],
    };
    await apply(namespace, { ...policy, kind: 'ValidatingAdmissionPolicy', spec });
    const binding = { policyName: namespace, validationActions: ['Deny'] };
    await apply(namespace, { ...policy, kind: 'ValidatingAdmissionPolicyBinding', spec: binding });
    await eventually(
      async () => (await apply(namespace, secretWith('jobssh-scripts-x', {}), '--dry-run=server')).code === 1,
    );
    await create(namespace, statefulSet('s', {}, { replicas: 1 }));
    expect((await eventOn(namespace, 's', 'FailedCreate')).message).toContain('jobssh-scripts-');
    expect(await list('pods', namespace)).toEqual([]);
    await kubectl(namespace, 'delete', 'validatingadmissionpolicybinding,validatingadmissionpolicy', namespace);
    await appears('pods', namespace, 's-0');
  });

  test.concurrent("no script leaves a job's Secret of format 1, even once the job is moved on", async () => {
    const { namespace } = legacy;
    const [own, ...others] = secretsOf(await replaced('pods', namespace, 's-0'));
    expect([own.items.filter(({ key }) => key in held || key === 'run').length, others]).toEqual([2, []]);
    expect((await replaced('secrets', namespace, 's-ssh')).data).toMatchObject(held);
    await patch('secrets', namespace, 's-ssh', { data: { serve: null } });
    await eventually(async () => expect((await get('secrets', namespace, 's-ssh')).data).toMatchObject(held));
    await annotate('statefulsets', namespace, 's', { 'jobssh.dev/retries': '2' });
    expect((await eventOn(namespace, 's', 'ScriptsOutdated')).message).toContain(`${NOTE}=current`);
    expect(await scriptsIn(namespace)).toEqual([]);

    await annotate('secrets', namespace, 's-ssh', { [NOTE]: 'current' });
    await eventOn(namespace, 's', 'ScriptsChanged');
    expect(secretsOf(await replaced('pods', namespace, 's-0'))).toHaveLength(2);
    const moved = await get('secrets', namespace, 's-ssh');
    expect(moved).toMatchObject({ metadata: { annotations: { 'jobssh.dev/format': '2' } }, data: held });
    expect(filesOf(moved).settings).toContain('RETRIES=2\n');
  });

  test.concurrent(
    'a job whose scripts have no agent gets none, and is told that time-limit has no effect',
    async () => {
      const { namespace, pod } = await pool();
      expect(pod.spec.initContainers.map(({ name }) => name)).toEqual(['jobssh-agent']);
      const version = versionOfScripts(held);
      await create(namespace, { apiVersion: 'v1', kind: 'Secret', ...scriptsSecret(namespace, version, held) });
      await annotate('secrets', namespace, 's-ssh', { [NOTE]: version });
      await annotate('statefulsets', namespace, 's', { 'jobssh.dev/time-limit': '1h' });
      expect((await eventOn(namespace, 's', 'ScriptsOutdated')).message).toContain(
        'jobssh.dev/time-limit has no effect',
      );
      expect(JSON.stringify((await replaced('pods', namespace, 's-0')).spec)).not.toContain('agent');
    },
  );

  test.concurrent('after a rollback and another upgrade, a job gets the scripts that its pods have', async () => {
    const { namespace, scripts } = rolledBack;
    const annotations = async () => (await get('secrets', namespace, 's-ssh')).metadata.annotations;
    await eventually(async () => (await annotations())['jobssh.dev/format'] === '2');
    expect(secretsOf(await replaced('pods', namespace, 's-0'))[1]).toEqual({ name: scripts.metadata.name });

    // This time its pod was replaced in between.
    await patch('pods', namespace, 's-0', { metadata: { labels: { [LABEL]: null } } });
    await toFormat1(namespace);
    await eventually(async () => !(NOTE in (await annotations())));
    expect(secretsOf(await replaced('pods', namespace, 's-0'))).toHaveLength(1);
    await disappears('secrets', namespace, scripts.metadata.name);
  });

  test.concurrent('new jobs share one immutable Secret, which goes with the last job and the last pod', async () => {
    const { namespace, scripts } = await pool();
    await create(namespace, suspendedJob('j', { 'key-type': 'rsa' }));
    expect(JSON.stringify(await appears('secrets', namespace, 'j-ssh')).length).toBeLessThan(16_000);
    expect(await scriptsIn(namespace)).toEqual([expect.objectContaining({ immutable: true, data: scripts.data })]);
    const { labels } = scripts.metadata;
    const copy = await create(namespace, { ...scripts, metadata: { name: 'copy', labels } });

    await remove('jobs', namespace, 'j');
    await patch('pods', namespace, 's-0', { metadata: { ownerReferences: null, labels: { app: null } } });
    await remove('statefulsets', namespace, 's');
    await Promise.all(['j-ssh', 's-ssh'].map((name) => disappears('secrets', namespace, name)));
    await sleep(AFTER_A_SWEEP_MS);
    expect((await scriptsIn(namespace)).map(({ metadata }) => metadata)).toEqual([copy.metadata, scripts.metadata]);
    await remove('pods', namespace, 's-0');
    await eventually(async () => expect(await list('secrets', namespace)).toMatchObject([{ metadata: copy.metadata }]));
  });

  test("other scripts under jobssh's labels are replaced, and someone else's Secret of that name is refused", async () => {
    const { namespace, pod, scripts } = await pool();
    const { name, labels } = scripts.metadata;
    const swapFor = (secret) =>
      behindItsBack(replica, () => remove('secrets', namespace, name).then(() => create(namespace, secret)));
    const forged = await swapFor({ ...scripts, metadata: { name, labels }, data: { ...scripts.data, config: '' } });
    expect((await successor('secrets', namespace, name, forged.metadata.uid)).data).toEqual(scripts.data);

    const theirs = await swapFor(secretWith(name, { serve: 'theirs' }));
    const refusal = `the Secret ${name} exists and was not made by jobssh`;
    expect((await eventOn(namespace, 's', 'JobRefused')).message).toContain(refusal);
    const { ownerReferences } = pod.metadata;
    const another = { metadata: { name: 's-1', labels: pod.metadata.labels, ownerReferences }, spec: template().spec };
    await expect(request('POST', pathTo('pods', namespace), another)).rejects.toThrow(refusal);
    expect(await apply(namespace, suspendedJob('j'))).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(refusal),
    });
    expect(await get('secrets', namespace, name)).toEqual(theirs);
    expect((await replaced('secrets', namespace, name)).data).toEqual(scripts.data);
  });
});

test('while a replica of an earlier release answers, a new one makes no Secret that it could not serve', async () => {
  const spec = template({ serviceAccountName: 'jobssh', container: { name: 'jobssh' } }).spec;
  await create(HOME, { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'earlier' }, spec });
  try {
    const containerStatuses = [{ name: 'jobssh', state: { running: {} } }];
    const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }], containerStatuses };
    await request('PATCH', `${pathTo('pods', HOME, 'earlier')}/status`, { status });
    const [namespace, replica] = await Promise.all([newNamespace(), Replica.start()]);
    await create(namespace, statefulSet('s', {}, { replicas: 1 }));
    expect((await eventOn(namespace, 's', 'FailedCreate')).message).toContain('the Secret s-ssh is not ready');
    expect([await list('secrets', namespace), await replica.leads()]).toEqual([[], false]);
    await remove('pods', HOME, 'earlier');
    expect(secretsOf(await appears('pods', namespace, 's-0'))).toHaveLength(2);
  } finally {
    await remove('pods', HOME, 'earlier').catch(() => undefined);
  }
});
