// Answers one connection to the store: an exec of the command line's, or a login of one of the job's pods.
import { causeOf } from '../command-line.js';
import { nextHolder, type Holder } from '../policy/copies.js';
import { ERRNO, hasErrno, ifPossible } from '../system/engine.js';
import { stat, unlink } from '../system/files.js';
import { within } from '../system/loop.js';
import type { Duplex } from '../system/sockets.js';
import { Reader, Writer } from '../system/streams.js';
import { receive, send } from '../wire.js';
import * as disk from './disk.js';
import { LogPart } from './log-part.js';
import type { Answer, ClientRequest, Copy, HostRequest } from './protocol.js';
import { Refusal, STALL_MS, draftsOf, isAnyTurnTaken, noRoom, receiveFile, sendFiles, takeTurn } from './transfers.js';

/** No host has this name. */
const UPLOAD_DRAFT = '_upload';

export const serveClient = (): Promise<number> => converse(answerClient);

export function serveHost(): Promise<number> {
  const session = new HostSession();
  return converse<HostRequest>((connection, request) => session.answer(connection, request));
}

async function converse<Request>(answer: (connection: Duplex, request: Request) => Promise<void>): Promise<number> {
  const connection = { reader: new Reader(0), writer: new Writer(1) };
  const { reader, writer } = connection;
  try {
    for (let request; (request = await receive<Request>(reader));) await answer(connection, request);
  } catch (error) {
    const known = hasErrno(error, ERRNO.ENOSPC, ERRNO.EDQUOT) ? noRoom('more') : error;
    const text = causeOf(known);
    if (text === undefined) throw error;
    send<Answer>(writer, { type: 'refused', reason: known instanceof Refusal ? known.reason : 'failed', text });
    // An exec does not end while input waits for it.
    while (await within(STALL_MS, reader.chunk()));
  }
  await writer.flushed();
  return 0;
}

/** It becomes a file's name. */
function checked(name: string): string {
  if (/^[a-z0-9][a-z0-9.-]{0,99}$/.test(name)) return name;
  throw new Refusal('failed', 'a request has a name that is not valid');
}

function uploadDigest(): string | undefined {
  return disk.readHeader<{ digest: string }>(disk.FILES.upload)?.digest;
}

function sendCopy(connection: Duplex, host: string, stop: number | undefined): Promise<void> {
  const path = disk.copyPath(Number(stop), checked(host));
  if (!stat(path)) throw new Refusal('failed', `the store has no such copy of ${host}`);
  return sendFiles(connection, [path], disk.HEADER_BYTES);
}

async function answerClient(connection: Duplex, request: ClientRequest): Promise<void> {
  if (request.type === 'get-log') return sendFiles(connection, disk.logParts());
  if (request.type === 'get-results')
    return sendCopy(connection, request.host, disk.copiesOf(checked(request.host))[0]?.stop);
  if (request.type === 'put-upload') {
    const header = (digest = ''): object => {
      if ((uploadDigest() ?? digest) !== digest) throw new Refusal('superseded', 'the job has another upload already');
      return { digest };
    };
    return receiveFile(connection, { name: UPLOAD_DRAFT, size: request.size, path: disk.FILES.upload, header });
  }
  const contents = disk.locked((): Answer => {
    const history = disk.readHistory();
    return { type: 'contents', upload: uploadDigest(), history, results: disk.listResults(history.starts) };
  });
  send(connection.writer, contents);
}

/** A pod can read the upload and any host's copies, as it could by logging in there. It cannot change the upload. */
class HostSession {
  private log?: LogPart;
  private leader?: { host: string; instance: string };
  private hasTurn = false;

  async answer(connection: Duplex, request: HostRequest): Promise<void> {
    const reply = (answer: Answer): void => send(connection.writer, answer);
    if (!this.hasTurn && /^(get|put)-/.test(request.type)) takeTurn();
    this.hasTurn ||= /^(get|put)-/.test(request.type);
    switch (request.type) {
      case 'open':
        // The leader goes first, since the other pods wait for as long as they hear it.
        this.hasTurn ||= request.leads;
        return reply(disk.locked(() => openHost(request)));
      case 'get-upload':
        return sendFiles(connection, [disk.FILES.upload], disk.HEADER_BYTES);
      case 'get-copy':
        return sendCopy(connection, request.host, request.stop);
      case 'put-copy':
        return putCopy(connection, request);
      case 'open-log':
        this.log = new LogPart(checked(`${request.instance}-${request.part}`));
        this.leader = request;
        if (this.leads()) ifPossible(() => unlink(disk.FILES.left));
        return reply({ type: 'logged', size: this.log.size });
      case 'log':
        this.log?.write(request.offset, request.payload);
        return reply({
          type: 'logged',
          size: this.log?.size ?? 0,
          isServing: !request.payload.length && isAnyTurnTaken(),
        });
      case 'history':
        return void (this.leads() && disk.writeNote(disk.FILES.history, request.history));
      case 'left':
        this.log?.sync();
        return void (this.leads() && disk.writeNote(disk.FILES.left, request.hasSucceeded));
      default:
        throw new Refusal('failed', "the store does not know this request, so it is another release's");
    }
  }

  /** A leader that has been replaced can run on, as on a node that was cut off. */
  private leads(): boolean {
    const { host = '', instance } = this.leader ?? {};
    return (disk.readNote<Holder>(disk.holderPath(checked(host)))?.instance ?? instance) === instance;
  }
}

function openHost({ host, instance, needsUpload }: HostRequest & { type: 'open' }): Answer {
  if (needsUpload && uploadDigest() === undefined)
    throw new Refusal(draftsOf(UPLOAD_DRAFT).length > 0 ? 'busy' : 'no upload', 'the store has no upload');
  const [path, copies, history] = [disk.holderPath(checked(host)), disk.copiesOf(host), disk.readHistory()];
  const holder = nextHolder(instance, disk.readNote<Holder>(path), copies[0], history);
  disk.writeNote(path, holder);
  return { type: 'opened', history, copies, isCurrent: holder.isCurrent };
}

function putCopy(connection: Duplex, { host, copy, size, hosts }: HostRequest & { type: 'put-copy' }): Promise<void> {
  const path = disk.holderPath(checked(host));
  // A store that has lost its disk knows no holder.
  const header = (): Copy => {
    const holder = disk.readNote<Holder>(path);
    if (!holder) disk.writeNote(path, { instance: copy.instance, isCurrent: false } satisfies Holder);
    else if (holder.instance !== copy.instance) throw new Refusal('superseded', `another pod has become ${host}`);
    return copy;
  };
  disk.locked(header);
  const afterwards = (): void => disk.pruneCopies(hosts);
  return receiveFile(connection, {
    name: host,
    size,
    path: disk.copyPath(Number(copy.stop), host),
    header,
    afterwards,
  });
}
