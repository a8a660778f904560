import type { V1Secret, V1Service } from '@kubernetes/client-node';
import type { Logger } from 'pino';
import { jobKey, type JobRef } from '../jobs/job.js';
import type { JobObject, Kind } from '../jobs/kind.js';
import { ID_LABEL, KIND_LABEL } from '../jobs/labels.js';
import type { Api } from '../kube/api.js';
import type { Cache } from '../kube/cache.js';
import { Informer } from '../kube/informer.js';
import { SECRETS, SERVICES, pathOf, type KubeObject, type Resource } from '../kube/resources.js';
import type { Files } from '../plan/keys.js';
import { holdJob, holdSecret, holdService, type Held, type HeldJob } from './held.js';

/** The keys of a Secret that was deleted or damaged while its job lived. */
export interface Rescued {
  ownerUid?: string;
  id: string;
  keys: Files;
}

export const RESOURCES = { secrets: SECRETS, services: SERVICES };
const HOLD = { secrets: holdSecret, services: holdService };
type Owned = V1Secret & V1Service;

/**
 * The served jobs and what jobssh made for them, as the watches see them. Every watch selects by label, so other
 * people's Secrets and jobs cost no memory. Every replica has a store, since any of them may answer an admission.
 */
export class Store {
  /** Called with the key of a job that may need work. */
  onChange: (key: string, background: boolean) => void = () => undefined;
  private readonly jobInformers = new Map<string, Informer<JobObject, HeldJob>>();
  private readonly ownedInformers = new Map<string, Informer<Owned, Held>>();
  private readonly byJob = new Map<string, Set<Held>>();
  private readonly rescues = new Map<string, Map<string, Rescued>>();

  constructor(
    private readonly api: Api,
    readonly kinds: Kind[],
    /** Empty for all namespaces. */
    readonly namespaces: string[],
    log: Logger,
  ) {
    for (const scope of namespaces.length > 0 ? namespaces : ['']) {
      const inform = <Item extends KubeObject, Value>(
        resource: Resource,
        labelSelector: string,
        trim: (item: Item) => Value,
        onChange: (before: Value | undefined, after: Value | undefined, listed: boolean) => void,
      ): Informer<Item, Value> =>
        new Informer(api, pathOf(resource, scope), { labelSelector }, { trim, onChange }, log);
      for (const kind of kinds) {
        const trim = (object: JobObject): HeldJob => holdJob(kind, object);
        this.jobInformers.set(`${kind.id}/${scope}`, inform(kind, `${KIND_LABEL}=${kind.id}`, trim, this.jobChanged));
      }
      for (const plural of ['secrets', 'services'] as const) {
        const informer = inform<Owned, Held>(RESOURCES[plural], ID_LABEL, HOLD[plural], this.ownedChanged);
        this.ownedInformers.set(`${plural}/${scope}`, informer);
      }
    }
  }

  async run(stop: AbortSignal): Promise<void> {
    await Promise.all([...this.jobInformers.values(), ...this.ownedInformers.values()].map((each) => each.run(stop)));
  }

  /** A broken CRD of one operator does not count: it must not take the other kinds down. */
  get current(): boolean {
    const jobs = [...this.jobInformers.values()];
    return [...this.ownedInformers.values()].every((each) => each.current) && jobs.some((each) => each.current);
  }

  /** Whether the caches that this job's work reads have been filled. */
  knows({ kind, namespace }: JobRef): boolean {
    const owned = Object.keys(RESOURCES).map((plural) => this.ownedInformers.get(this.scoped(plural, namespace)));
    return [...owned, this.jobInformers.get(this.scoped(kind.id, namespace))].every(
      (each) => each && each.state !== 'starting',
    );
  }

  /** Whether the kind is installed and its watches work. */
  serves(kind: Kind): boolean {
    const informers = [...this.jobInformers].filter(([key]) => key.startsWith(`${kind.id}/`));
    return informers.every(([, informer]) => informer.state === 'synced' && informer.current);
  }

  job({ kind, namespace, name }: JobRef): HeldJob | undefined {
    return this.jobInformers.get(this.scoped(kind.id, namespace))?.cache.get(namespace, name);
  }

  async liveJob({ kind, namespace, name }: JobRef): Promise<HeldJob | undefined> {
    const object = await this.api.get<JobObject>(pathOf(kind, namespace, name));
    return object && holdJob(kind, object);
  }

  *jobs(): Iterable<HeldJob> {
    for (const informer of this.jobInformers.values()) yield* informer.cache.values();
  }

  /** Every job that exists or has left something behind. */
  allKeys(): string[] {
    return [...new Set([...[...this.jobs()].map(jobKey), ...this.byJob.keys()])];
  }

  owned(plural: Held['plural'], namespace: string, name: string): Held | undefined {
    return this.cacheOf(plural, namespace)?.get(namespace, name);
  }

  /** Also finds an object that is not ours, which the watch never shows. */
  async liveOwned(plural: Held['plural'], namespace: string, name: string): Promise<Held | undefined> {
    const object = await this.api.get<Owned>(pathOf(RESOURCES[plural], namespace, name));
    return object && HOLD[plural](object);
  }

  ownedBy(job: JobRef): Held[] {
    return [...(this.byJob.get(jobKey(job)) ?? [])];
  }

  /** Takes in the answer to a write, so that the next look need not wait for the watch. */
  wrote(plural: Held['plural'], object: Owned): void {
    this.cacheOf(plural, object.metadata?.namespace ?? '')?.observe(object);
  }

  deleted(held: Held): void {
    this.cacheOf(held.plural, held.namespace)?.forget(held.namespace, held.name, held);
  }

  rescued(job: JobRef & { uid: string }, secret: string): Rescued | undefined {
    const rescued = this.rescues.get(jobKey(job))?.get(secret);
    return rescued?.ownerUid === job.uid ? rescued : undefined;
  }

  private scoped(what: string, namespace: string): string {
    return `${what}/${this.namespaces.length > 0 ? namespace : ''}`;
  }

  private cacheOf(plural: Held['plural'], namespace: string): Cache<Owned, Held> | undefined {
    return this.ownedInformers.get(this.scoped(plural, namespace))?.cache;
  }

  private readonly jobChanged = (before: HeldJob | undefined, after: HeldJob | undefined, listed: boolean): void => {
    const key = jobKey((after ?? before) as HeldJob);
    if (after) after.arrivedAt = before?.uid === after.uid ? before.arrivedAt : listed ? undefined : performance.now();
    if (!after || (before && before.uid !== after.uid) || after.job?.phase === 'finished') this.rescues.delete(key);
    // Most updates are of the job's status, and change nothing that matters here.
    const summary = (held?: HeldJob): string => JSON.stringify({ ...held, kind: 0, job: { ...held?.job, kind: 0 } });
    if (!before || summary(before) !== summary(after)) this.onChange(key, listed);
  };

  private readonly ownedChanged = (before: Held | undefined, after: Held | undefined, listed: boolean): void => {
    if (before?.owner) {
      const siblings = this.byJob.get(before.owner);
      siblings?.delete(before);
      if (siblings?.size === 0) this.byJob.delete(before.owner);
      if (before.keys && !after?.keys) this.rescue(before.owner, before, before.keys);
      this.onChange(before.owner, listed);
    }
    if (after?.owner) {
      this.byJob.set(after.owner, (this.byJob.get(after.owner) ?? new Set()).add(after));
      if (after.keys) this.rescues.get(after.owner)?.delete(after.name);
      this.onChange(after.owner, listed || !before);
    }
  };

  private rescue(key: string, { name, namespace, ownerUid, id }: Held, keys: Files): void {
    const [kindId = '', , jobName = ''] = key.split('/');
    const held = this.jobInformers.get(this.scoped(kindId, namespace))?.cache.get(namespace, jobName);
    if (!held || held.uid !== ownerUid || held.job?.phase === 'finished') return;
    this.rescues.set(key, (this.rescues.get(key) ?? new Map<string, Rescued>()).set(name, { ownerUid, id, keys }));
  }
}
