import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { jobKey } from '../jobs/job.js';
import type { Kind } from '../jobs/kind.js';
import { DEFAULT_SETTINGS, readAnnotations } from '../jobs/settings.js';
import type { Api } from '../kube/api.js';
import { messageOf } from '../kube/errors.js';
import { Recorder } from '../kube/events.js';
import { Election } from '../kube/lease.js';
import { WorkQueue } from '../kube/queue.js';
import type { ClusterSettings } from '../plan/cluster-settings.js';
import { KeyPool } from '../ssh/key-pool.js';
import { generateKey } from '../ssh/keys.js';
import type { Context } from './context.js';
import type { CachedJob } from './cached-job.js';
import { Metrics } from './metrics.js';
import { reconcile } from './reconcile.js';
import { lateKeyOf } from './renewal.js';
import { Store } from './store.js';
import { reportUnserved } from './unserved.js';

export interface ControllerOptions {
  /** The Lease is in this namespace, under this name. */
  namespace: string;
  name: string;
  identity: string;
  kinds: Kind[];
  namespaces: string[];
  cluster: ClusterSettings;
  keyPool: number;
  now?: () => Date;
}

const WORKERS = 32;
/** A replica that is not the leader makes keys only when an admission cannot wait. */
const FOLLOWER_POOL = 4;
const UNSERVED_EVERY_MS = 10 * 60_000;

/** Watches on every replica, and reconciles on the one that holds the Lease. */
export class Controller {
  readonly context: Context;
  private readonly queue: WorkQueue;
  private readonly election: Election;
  private lookedForUnservedAt = -Infinity;

  constructor(
    api: Api,
    private readonly options: ControllerOptions,
    log: Logger,
  ) {
    const { cluster, kinds, namespaces, identity, now = () => new Date() } = options;
    const metrics = new Metrics();
    const keys = new KeyPool(readAnnotations(cluster.defaults).keyType ?? DEFAULT_SETTINGS.keyType, (type) => {
      metrics.keysMade.inc({ type });
      return generateKey(type);
    });
    const store = new Store(api, kinds, ['Secret', 'Service'], namespaces, log);
    let lastWorkAt = 0;
    const recorder = new Recorder(api, identity, log, () => performance.now() - lastWorkAt < 100);
    this.context = { api, store, keys, recorder, metrics, cluster, log, now };
    this.election = new Election(api, { ...options, onChange: (leading) => this.lead(leading) }, log);
    this.queue = new WorkQueue((key) => {
      lastWorkAt = performance.now();
      return this.leading ? reconcile(this.context, key) : Promise.resolve(1000);
    }, WORKERS);
    store.onChange = (key, background) => this.queue.add(key, background);
    api.onResult = (method, code) => metrics.requests.inc({ method, code });
    this.registerGauges();
  }

  get leading(): boolean {
    return this.election.leading;
  }

  /** Ends `stopLeading` first, so that another replica takes over while this one still answers admissions. */
  async run(stopLeading: AbortSignal, stopWatching: AbortSignal): Promise<void> {
    const { store, keys, recorder, log } = this.context;
    keys.resize(Math.min(this.options.keyPool, FOLLOWER_POOL));
    const watching = store.run(stopWatching);
    void this.lookForUnserved(stopLeading);
    await this.election.run(stopLeading);
    await Promise.race([this.queue.pause(), sleep(3000, undefined, { ref: false })]);
    await this.election.release().catch((error) => log.warn({ cause: messageOf(error) }, 'cannot give up the lease'));
    keys.resize(0);
    await watching;
    await Promise.race([recorder.flush(), sleep(2000, undefined, { ref: false })]);
  }

  private lead(leading: boolean): void {
    const { store, keys } = this.context;
    keys.resize(leading ? this.options.keyPool : Math.min(this.options.keyPool, FOLLOWER_POOL));
    if (!leading) return void this.queue.pause();
    this.lookedForUnservedAt = -Infinity;
    this.queue.start();
    for (const key of store.allKeys()) this.queue.add(key, true);
    // Jobs that still lack a Secret go before those that only need a look.
    for (const job of store.jobs()) if (store.ownedBy(job).length === 0) this.queue.add(jobKey(job));
  }

  private async lookForUnserved(stop: AbortSignal): Promise<void> {
    const { store, log } = this.context;
    let servedBefore = '';
    while (!stop.aborted) {
      await sleep(2000, undefined, { signal: stop }).catch(() => undefined);
      const served = store.kinds.map((kind) => store.serves(kind)).join();
      const due = served !== servedBefore || performance.now() - this.lookedForUnservedAt > UNSERVED_EVERY_MS;
      if (stop.aborted || !this.leading || !store.current || !due) continue;
      servedBefore = served;
      this.lookedForUnservedAt = performance.now();
      await reportUnserved(this.context).catch((error) =>
        log.warn({ cause: messageOf(error) }, 'cannot look for unserved jobs'),
      );
    }
  }

  private registerGauges(): void {
    const { metrics, store, keys, now } = this.context;
    const name = { name: 'jobssh' };
    const byKind = (read: (kind: Kind) => number) => (): [Record<string, string>, number][] =>
      store.kinds.map((kind) => [{ kind: kind.id }, read(kind)]);
    const live = (): CachedJob[] => [...store.jobs()].filter(({ job }) => job && job.phase !== 'finished');
    metrics.gauge('workqueue_depth', 'Jobs that wait for a worker.', () => [[name, this.queue.depth]], ['name']);
    metrics.gauge('leader_election_master_status', '1 on the leader.', () => [[name, Number(this.leading)]], ['name']);
    metrics.gauge('jobssh_key_pool_size', 'RSA keys that are made ahead.', () => keys.size);
    metrics.gauge(
      'jobssh_jobs',
      'Live jobs.',
      byKind((kind) => live().filter((job) => job.kind === kind).length),
      ['kind'],
    );
    metrics.gauge(
      'jobssh_kind_served',
      '1 if the kind is installed and watched.',
      byKind((kind) => Number(store.serves(kind))),
      ['kind'],
    );
    metrics.gauge(
      'jobssh_key_renewals_late',
      'Jobs with a key that is overdue for replacement.',
      () => live().filter((job) => lateKeyOf(store, job, now())).length,
    );
  }
}
