import type { CoreV1Event, V1Pod } from '@kubernetes/client-node';
import { CARRIERS } from '../jobs/carriers.js';
import type { JobObject } from '../jobs/kind.js';
import { ID_LABEL, KIND_LABEL, NAME_LABEL } from '../jobs/labels.js';
import type { Api } from '../kube/api.js';
import { EVENTS, PODS, SECRETS, SERVICES, pathOf, type Wire } from '../kube/resources.js';
import { isServed } from '../plan/admit-job.js';
import { Unseen, type Found } from './find.js';

/** What the cluster holds for one job. A list is unset if the user may not read it. */
export interface Facts extends Found {
  /** Metadata alone: no private key leaves the API server. */
  secrets?: JobObject[];
  pods?: V1Pod[];
  events?: Wire<CoreV1Event>[];
  /** Its KeysLost Events. */
  losses?: Wire<CoreV1Event>[];
  /** The subdomains of its pods for which there is no Service. */
  missingServices?: string[];
  /** The CronJob or the like that made the job. */
  parent?: JobObject;
}

const KEYS_LOST = 'KeysLost';
const SECRETS_UNSEEN = 'Secrets, so keys and fingerprints are not shown';

function nameKey(kindId: string | undefined, namespace: string | undefined, name: string | undefined): string {
  return `${kindId}/${namespace}/${name}`;
}

function groupBy<Item>(items: Item[] | undefined, keyOf: (item: Item) => string): Map<string, Item[]> | undefined {
  const groups = new Map<string, Item[]>();
  for (const item of items ?? []) {
    if (!groups.get(keyOf(item))?.push(item)) groups.set(keyOf(item), [item]);
  }
  return items && groups;
}

function belongsTo({ kind, object }: Found, pod: V1Pod): boolean {
  const parent = kind.jobOf(pod);
  return parent?.name === object.metadata?.name && (parent?.uid ?? object.metadata?.uid) === object.metadata?.uid;
}

/** For a table: four lists serve all the jobs. */
export async function gatherAll(
  api: Api,
  namespace: string | undefined,
  jobs: Found[],
  unseen: Unseen,
): Promise<Facts[]> {
  if (jobs.length === 0) return [];
  const [secrets, pods, losses, services] = await Promise.all([
    unseen.attempt(SECRETS_UNSEEN, () =>
      api.list<JobObject>(pathOf(SECRETS, namespace), {
        query: { labelSelector: ID_LABEL, limit: 500 },
        metadataOnly: true,
      }),
    ),
    unseen.attempt('pods', () =>
      api.list<V1Pod>(pathOf(PODS, namespace), { query: { labelSelector: KIND_LABEL, limit: 500 } }),
    ),
    unseen.attempt('Events', () =>
      api.list<Wire<CoreV1Event>>(pathOf(EVENTS, namespace), { query: { fieldSelector: `reason=${KEYS_LOST}` } }),
    ),
    servicesIn(api, namespace),
  ]);
  const lossesOf = groupBy(losses, ({ involvedObject }) => involvedObject.uid ?? '');
  const secretsOf = groupBy(secrets, ({ metadata }) =>
    nameKey(metadata?.labels?.[KIND_LABEL], metadata?.namespace, metadata?.labels?.[NAME_LABEL]),
  );
  const kinds = new Map(jobs.map(({ kind }) => [kind.id, kind]));
  const podsOf = groupBy(pods, (pod) => {
    const kindId = pod.metadata?.labels?.[KIND_LABEL] ?? '';
    return nameKey(kindId, pod.metadata?.namespace, kinds.get(kindId)?.jobOf(pod)?.name);
  });
  return jobs.map((found) => {
    const key = nameKey(found.kind.id, found.object.metadata?.namespace, found.object.metadata?.name);
    const own = podsOf && (podsOf.get(key) ?? []).filter((pod) => belongsTo(found, pod));
    return {
      ...found,
      secrets: secretsOf && (secretsOf.get(key) ?? []),
      pods: own,
      losses: lossesOf?.get(found.object.metadata?.uid ?? ''),
      missingServices: missingServices(own, services),
    };
  });
}

export async function gather(api: Api, found: Found, unseen: Unseen): Promise<Facts> {
  const { kind, object } = found;
  const { namespace, name, uid, ownerReferences = [] } = object.metadata ?? {};
  const ofJob = `${KIND_LABEL}=${kind.id},${NAME_LABEL}=${name}`;
  // A long-lived job may still have pods from before it was labelled.
  const labelSelector = isServed(kind, object) && !kind.longLived ? `${KIND_LABEL}=${kind.id}` : undefined;
  const ownPods = async (): Promise<V1Pod[]> => {
    const pods: V1Pod[] = [];
    for await (const { items } of api.pages<V1Pod>(pathOf(PODS, namespace), { query: { labelSelector, limit: 500 } })) {
      pods.push(...items.filter((pod) => belongsTo(found, pod)));
    }
    return pods;
  };
  const [owner] = ownerReferences;
  const carrier = CARRIERS.find((each) => each.kind === owner?.kind);
  const [secrets, pods, events, services, parent] = await Promise.all([
    unseen.attempt(SECRETS_UNSEEN, () =>
      api.list<JobObject>(pathOf(SECRETS, namespace), { query: { labelSelector: ofJob }, metadataOnly: true }),
    ),
    unseen.attempt('pods', ownPods),
    unseen.attempt('Events', () =>
      api.list<Wire<CoreV1Event>>(pathOf(EVENTS, namespace), { query: { fieldSelector: `involvedObject.uid=${uid}` } }),
    ),
    servicesIn(api, namespace),
    carrier && new Unseen().attempt('', () => api.get<JobObject>(pathOf(carrier, namespace, owner?.name))),
  ]);
  const losses = events?.filter(({ reason }) => reason === KEYS_LOST);
  return { ...found, secrets, pods, events, losses, parent, missingServices: missingServices(pods, services) };
}

/** Each as `NAMESPACE/NAME`. A user who may not read Services is not told so: it is only one cause of a name that does not resolve. */
async function servicesIn(api: Api, namespace: string | undefined): Promise<Set<string> | undefined> {
  const services = await new Unseen().attempt('', () =>
    api.list<JobObject>(pathOf(SERVICES, namespace), { query: { limit: 500 }, metadataOnly: true }),
  );
  return services && new Set(services.map(({ metadata }) => `${metadata?.namespace}/${metadata?.name}`));
}

function missingServices(pods: V1Pod[] | undefined, services: Set<string> | undefined): string[] {
  const names = (pods ?? []).flatMap(({ metadata, spec, status }) =>
    status?.phase === 'Running' &&
    spec?.subdomain &&
    services?.has(`${metadata?.namespace}/${spec.subdomain}`) === false
      ? [spec.subdomain]
      : [],
  );
  return [...new Set(names)];
}
