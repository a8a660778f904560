import { setTimeout as sleep } from 'node:timers/promises';
import { Unavailable } from '../inspect/errors.js';
import { timeOf } from '../inspect/pods.js';
import { someOf } from '../inspect/problem.js';
import { messageOf } from '../kube/errors.js';
import type { ExecTarget } from '../kube/exec.js';
import { ABSENT, copyFromHosts } from '../remote/copy/from-hosts.js';
import { copyToHosts } from '../remote/copy/to-hosts.js';
import type { CopyOptions } from '../remote/copy/transfer.js';
import { bytesIn, type Entry } from '../remote/copy/tree.js';
import { failedOn } from '../remote/each-host.js';
import { findHost } from '../remote/hosts.js';
import { findSite, type Host } from '../remote/site.js';
import { DEPOT, Stage } from '../remote/stage.js';
import { PROGRAM_NAME } from './arguments.js';
import { UsageError } from './errors.js';
import { counted, note, withProgress } from './progress.js';
import type { Session } from './session.js';

export interface Submitted {
  name: string;
  uid: string;
  /** Its leader waits for an upload or a download. */
  isStaged: boolean;
  upload?: Entry[];
  download?: string;
}

const BUSY_EVERY_MS = 5000;
/** The log's last lines may still be on their way. */
const LOG_LAG_MS = 2000;

class NoResults extends Error {}

/** Gives a job's leader the upload, and fetches the results, each when the leader asks. */
export class Copies {
  /** Every host has had the upload. */
  hasStarted = false;
  /** The results of the command's last start are here. */
  hasFetched = false;
  /** Their pods went between the command's end and the download, with whatever they held. */
  replacedHosts: string[] = [];
  private readonly stage: Stage;

  constructor(
    private readonly session: Session,
    private readonly job: Submitted,
    private readonly signal: AbortSignal,
  ) {
    this.stage = new Stage(session, job.uid, signal);
  }

  /** Returns only with `untilStarted`, once every host has the upload. A leader that is retried has new results. */
  async attend(untilStarted: boolean): Promise<void> {
    for await (const { state, leader } of this.stage.states()) {
      const [word, status, seconds] = state.split(' ');
      this.hasFetched = false;
      this.hasStarted ||= word === 'running' || word === 'download';
      if (this.hasStarted && untilStarted) return;
      // The folder may have changed since, and one job should not run two versions of it.
      if (word === 'upload') await (this.hasStarted ? this.stage.tell(leader, 'lost') : this.send(leader));
      if (word === 'download') await this.fetch(leader, Number(status), Number(seconds) * 1000);
    }
  }

  private async send(leader: ExecTarget): Promise<void> {
    const { session } = this;
    const { name, upload: entries } = this.job;
    if (!entries) throw new UsageError(`job/${name} waits for its upload; add --upload DIR`);
    const site = await findSite(session, `job/${name}`);
    const hosts = [await findHost(session, site, leader.pod)];
    const failures = await this.copy(leader, bytesIn(entries), (options) =>
      copyToHosts(session, site, hosts, { entries, path: `${DEPOT}/upload` }, options),
    );
    if (failures.size === 0) return;
    const failure = `the upload failed on ${hosts[0]?.name}: ${[...failures.values()].join()}`;
    // Only a leader that is seen to have gone has a successor, which asks again.
    const now = await this.stage.leader().catch(() => leader);
    if (now?.pod === leader.pod) throw new Unavailable(failure);
    note(`${failure}; its replacement will get it`);
  }

  private async fetch(leader: ExecTarget, status: number, endedAt: number): Promise<void> {
    try {
      await this.download(leader, status, endedAt);
    } catch (error) {
      await sleep(LOG_LAG_MS, undefined, { signal: this.signal });
      const copying = `${PROGRAM_NAME} cp -n ${this.session.namespace} ${this.job.name}:PATH DIR`;
      const next = error instanceof NoResults ? `fetch the right path with: ${copying}` : 'try again';
      throw new Unavailable(
        `the command exited with ${status}, but ${messageOf(error)}. The pods stay for the job's wait-timeout, so ${next}`,
      );
    }
    this.hasFetched = true;
    for (let tries = 0; tries < 3; tries++) if (await this.stage.tell(leader, 'release')) return;
  }

  private async download(leader: ExecTarget, status: number, endedAt: number): Promise<void> {
    const { name, download: path = '.' } = this.job;
    const site = await findSite(this.session, `job/${name}`);
    const failures = await this.copy(leader, undefined, (options) =>
      copyFromHosts(this.session, site, site.hosts, { path, directory: path, contentOnly: true }, options),
    );
    // Often only one rank writes results.
    const without = [...failures].flatMap(([host, reason]) => (reason === ABSENT ? [host] : []));
    for (const host of without) failures.delete(host);
    if (failures.size > 0) throw new Error(`the download of ${path} ${failedOn(site.hosts, failures)}`);
    const isLate = ({ pod }: Host): boolean => (timeOf(pod?.metadata?.creationTimestamp) ?? 0) > endedAt;
    this.replacedHosts = site.hosts
      .filter((host) => without.includes(host.name) && isLate(host))
      .map(({ name }) => name);
    const count = site.hosts.length - without.length;
    if (count === 0 && status === 0 && this.replacedHosts.length === 0) throw new NoResults(`no host has ${path}`);
    const rest = without.length > 0 ? `; there is none on ${someOf(without.sort())}` : '';
    note(
      count === 0
        ? `no host has ${path}, so nothing was fetched`
        : `fetched ${path} from ${counted(count, 'host')} into ${path}/HOST${rest}`,
    );
  }

  /** The leader's wait does not run out while bytes move. */
  private async copy<Result>(
    leader: ExecTarget,
    total: number | undefined,
    work: (options: CopyOptions) => Promise<Result>,
  ): Promise<Result> {
    let told = performance.now();
    const result = await withProgress(total, (progress) => {
      const onBytes = (count: number): void => {
        progress.onBytes(count);
        if (performance.now() - told < BUSY_EVERY_MS) return;
        told = performance.now();
        this.stage.tell(leader, 'busy').catch(() => undefined);
      };
      return work({ ...progress, onBytes, container: leader.container, parallel: 8, signal: this.signal });
    });
    this.signal.throwIfAborted();
    return result;
  }
}
