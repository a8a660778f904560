// Gets a new pod the upload, and the copy that its host's last pod has left.
import { Failure, causeOf } from '../command-line.js';
import { Draft } from '../copy/draft.js';
import { cannotStore, receiveCopy } from '../copy/transfer.js';
import { downloadPath, ownHost, readRoles, readSettingsFile, runWaitMs, uploadDirectory } from '../pod.js';
import { restoredFrom } from '../policy/copies.js';
import { seconds } from '../policy/step.js';
import type { Ssh } from '../ssh.js';
import type { Copy, HostRequest } from '../store/protocol.js';
import { ifPossible } from '../system/engine.js';
import { lstat, realPath, stat } from '../system/files.js';
import { now, sleep } from '../system/loop.js';
import { environment } from '../system/self.js';
import { Connection, StoreTrouble, pauseMs } from './connection.js';
import type { FetchTask, Fetched, News } from './protocol.js';
import { clear, isKept, isWithin, makeLink, relink } from './tree.js';

const QUIET_MS = 15_000;
/** A copy that breaks every time must not be tried for ever. */
const MOST_STREAMS = 20;

export async function fetchFiles(ssh: Ssh, task: FetchTask, tell: (news: News) => void): Promise<void> {
  const waitMs = runWaitMs();
  if (downloadPath() === '/') throw new Failure('the download would be the whole container. Name a directory.');
  const [fetch, began] = [new Fetch(task), now()];
  for (let [since, hasTold] = [began, false]; ; await sleep(pauseMs(now() - began))) {
    const [connection, { streams }] = [new Connection(ssh), fetch];
    try {
      return tell(await fetch.over(connection));
    } catch (error) {
      if (!(error instanceof StoreTrouble)) throw error;
      // The wait does not run out while bytes move.
      if (error.reason === 'busy' || (fetch.streams > streams && streams < MOST_STREAMS)) since = now();
      const attaching = `jobssh submit ${fetch.jobName} --attach${uploadDirectory() ? ' --upload DIR' : ''}`;
      const text = `${error.message}. If this Job was applied by hand, or has lost its store, run: ${attaching}`;
      if (now() - since >= waitMs) throw new Failure(`after ${seconds(waitMs)} (jobssh.dev/wait-timeout), ${text}`);
      if (!hasTold && (hasTold = now() - since > QUIET_MS))
        tell({ type: 'trouble', text: `waiting up to ${seconds(waitMs)}, since ${text}` });
    } finally {
      connection.close();
      for (const draft of Draft.all) draft.discard();
    }
  }
}

/** What has arrived is not fetched again after a broken connection. */
class Fetch {
  readonly jobName = readSettingsFile().JOBSSH_JOB;
  /** How many copies have begun to arrive. */
  streams = 0;
  private readonly host = ownHost();
  private readonly path = downloadPath();
  private missingUpload?: string;

  constructor(private readonly task: FetchTask) {
    if (!task.hasFiles) this.missingUpload = uploadDirectory();
  }

  async over(connection: Connection): Promise<Fetched> {
    const { host, path, task } = this;
    const [instance, leads] = [environment.get('JOBSSH_RUN') ?? '', host === readRoles().leader];
    connection.send({ type: 'open', host, instance, needsUpload: this.missingUpload !== undefined, leads });
    const { history, copies, isCurrent } = await connection.expect('opened');
    const copy = task.instead ? copies.find(({ stop }) => stop === task.instead?.stop) : copies[0];
    const places = path ? [path, ...copies.flatMap((each) => each.realPath ?? [])] : [];
    if (task.instead) this.local('its copy', () => places.forEach((place) => stat(place) && clear(realPath(place))));
    if (this.missingUpload) await this.receive(connection, { type: 'get-upload' }, this.missingUpload);
    this.missingUpload = undefined;
    const isThere = !path || task.hasFiles || (!task.instead && places.some(isKept));
    if (copy && !isThere) await this.restore(connection, copy, copy.realPath ?? path);
    const target = copy?.realPath;
    if (path && target && !ifPossible(() => lstat(path))) this.local(path, () => makeLink(path, target));
    if (isThere) return { type: 'fetched', history, isCurrent: true };
    return { type: 'fetched', history, restored: restoredFrom(copies, copy), isCurrent };
  }

  /** What the upload has brought to the path gives way, since the job may have deleted some of it. */
  private async restore(connection: Connection, copy: Copy, target: string): Promise<void> {
    const upload = uploadDirectory();
    if (upload && isWithin(target, upload) && stat(target)) this.local(target, () => clear(target));
    if (!copy.isAbsent) await this.receive(connection, { type: 'get-copy', host: this.host, stop: copy.stop }, target);
  }

  private async receive(connection: Connection, request: HostRequest, target: string): Promise<void> {
    connection.send(request);
    await connection.expect('stream');
    this.streams++;
    const what = request.type === 'get-upload' ? 'the upload' : `its copy of ${target}`;
    const draft = this.local(what, () => new Draft(target));
    const isWhole = await receiveCopy(connection.login.output, draft).catch((error: unknown) => this.fail(what, error));
    if (!isWhole) throw await connection.whyBroken();
    // The volume keeps its own mode.
    if (request.type === 'get-upload') draft.unpacker.directories.delete('');
    this.local(what, () => draft.place());
    for (const [name, via] of draft.unpacker.resolvedLinks) ifPossible(() => relink(target + name, via));
  }

  private local<Result>(what: string, action: () => Result): Result {
    try {
      return action();
    } catch (error) {
      this.fail(what, error);
    }
  }

  private fail(what: string, error: unknown): never {
    throw causeOf(error) === undefined ? error : new Failure(cannotStore(this.host, what, error));
  }
}
