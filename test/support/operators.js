// Stand-ins for operators that no package carries. Each makes, once, the children that the real one makes for a stored
// job: the same names, owners, labels and Services. Kubernetes' own controllers do the rest.
import { create, pathTo, request } from './kube.js';
import { eventually, range } from './shell.js';

export function ownedBy({ apiVersion, kind, metadata: { name, uid } }) {
  return [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }];
}

export function withMetadata(template, labels, annotations = {}) {
  const { metadata } = template;
  return {
    ...template,
    metadata: { labels: { ...metadata?.labels, ...labels }, annotations: { ...metadata?.annotations, ...annotations } },
  };
}

export function headless(owner, name, selector, publishNotReadyAddresses) {
  const metadata = { name, ownerReferences: ownedBy(owner) };
  return create(owner.metadata.namespace, {
    apiVersion: 'v1',
    kind: 'Service',
    metadata,
    spec: { clusterIP: 'None', selector, publishNotReadyAddresses },
  });
}

export function pod(owner, name, { metadata, spec }) {
  return create(owner.metadata.namespace, {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { ...metadata, name, ownerReferences: ownedBy(owner) },
    spec,
  });
}

export function setStatus(job, status) {
  const { apiVersion, kind, metadata } = job;
  return request('PATCH', `${pathTo(`${kind.toLowerCase()}s`, metadata.namespace, metadata.name, apiVersion)}/status`, {
    status,
  });
}

export async function runJobSet(set, attempt = 0) {
  const { name, namespace, uid } = set.metadata;
  const prefix = 'jobset.sigs.k8s.io/';
  const subdomain = set.spec.network?.enableDNSHostnames === false ? undefined : (set.spec.network?.subdomain ?? name);
  if (subdomain && attempt === 0) await headless(set, subdomain, { [`${prefix}jobset-name`]: name }, true);
  for (const { name: replicated, replicas = 1, template } of set.spec.replicatedJobs) {
    for (const index of range(replicas)) {
      const values = {
        'jobset-name': name,
        'jobset-uid': uid,
        'replicatedjob-name': replicated,
        'job-index': index,
        'restart-attempt': attempt,
      };
      const marks = Object.fromEntries(Object.entries(values).map(([key, value]) => [prefix + key, String(value)]));
      const pods = withMetadata(template.spec.template, marks, marks);
      await create(namespace, {
        apiVersion: 'batch/v1',
        kind: 'Job',
        metadata: {
          ...withMetadata(template, marks, marks).metadata,
          name: `${name}-${replicated}-${index}`,
          ownerReferences: ownedBy(set),
        },
        spec: { completionMode: 'Indexed', ...template.spec, template: { ...pods, spec: { ...pods.spec, subdomain } } },
      });
    }
  }
}

/** `groups` can exceed the spec's replicas, as during a surge. The operator's own pod webhook is left out. */
export async function runLeaderWorkerSet(set, groups = set.spec.replicas) {
  const { name, namespace, annotations } = set.metadata;
  const { size, workerTemplate, leaderTemplate = workerTemplate } = set.spec.leaderWorkerTemplate;
  const prefix = 'leaderworkerset.sigs.k8s.io/';
  const unique = set.spec.networkConfig?.subdomainPolicy === 'UniquePerReplica';
  const statefulSet = (owner, setName, serviceName, template, labels, spec) =>
    create(namespace, {
      apiVersion: 'apps/v1',
      kind: 'StatefulSet',
      metadata: {
        name: setName,
        annotations,
        labels: { ...set.metadata.labels, ...labels },
        ownerReferences: ownedBy(owner),
      },
      spec: {
        serviceName,
        podManagementPolicy: 'Parallel',
        selector: { matchLabels: labels },
        template: withMetadata(template, labels, { [`${prefix}size`]: String(size) }),
        ...spec,
      },
    });
  const ofSet = { [`${prefix}name`]: name };
  const leaders = { ...ofSet, [`${prefix}worker-index`]: '0' };
  if (!unique) {
    await headless(set, name, ofSet, true);
    await statefulSet(set, name, name, leaderTemplate, leaders, { replicas: groups });
  }
  for (const group of range(groups)) {
    const [leaderName, ofGroup] = [`${name}-${group}`, { ...ofSet, [`${prefix}group-index`]: String(group) }];
    if (unique) {
      // Its pod webhook gives a leader this label and subdomain, so the pod is made directly here.
      const template = withMetadata(leaderTemplate, { ...leaders, ...ofGroup }, { [`${prefix}size`]: String(size) });
      await headless(
        await pod(set, leaderName, {
          ...template,
          spec: { ...template.spec, hostname: leaderName, subdomain: leaderName },
        }),
        leaderName,
        ofGroup,
        true,
      );
    }
    const leader = await eventually(() => request('GET', pathTo('pods', namespace, leaderName)));
    await statefulSet(leader, leaderName, unique ? leaderName : name, workerTemplate, ofGroup, {
      replicas: size - 1,
      ordinals: { start: 1 },
    });
  }
}

export async function runKubeflow(job) {
  const [, specs] = Object.entries(job.spec).find(([field]) => field.endsWith('ReplicaSpecs'));
  for (const [type, { replicas = 1, restartPolicy, template }] of Object.entries(specs)) {
    for (const index of range(replicas)) {
      const values = {
        'job-name': job.metadata.name,
        'replica-type': type.toLowerCase(),
        'replica-index': String(index),
      };
      const labels = Object.fromEntries(
        Object.entries(values).map(([key, value]) => [`training.kubeflow.org/${key}`, value]),
      );
      const name = Object.values(values).join('-');
      await headless(job, name, labels, false);
      await pod(job, name, withMetadata({ ...template, spec: { ...template.spec, restartPolicy } }, labels));
    }
  }
}
