// Moves archives and the log between a session and the disk, a piece at a time.
import { Failure } from '../command-line.js';
import { close, readSome, writeAll } from '../system/descriptors.js';
import { dropCache, seek, sync, syncDirectory, truncate, tryLock } from '../system/disk.js';
import { encode, ifPossible } from '../system/engine.js';
import { listDirectory, makeDirectories, open, parentOf, rename, unlink } from '../system/files.js';
import { within } from '../system/loop.js';
import { ownPid } from '../system/self.js';
import type { Duplex } from '../system/sockets.js';
import { receive, send } from '../wire.js';
import { DIRECTORIES, HEADER_BYTES, RUN_DIR, locked, room, sizeOf } from './disk.js';
import type { Answer, Refused, Transfer } from './protocol.js';

export class Refusal extends Failure {
  constructor(
    readonly reason: Refused['reason'],
    text: string,
  ) {
    super(text);
  }
}

/** A laptop that is closed ends no connection. */
export const STALL_MS = 120_000;
/** Each takes a few MiB, so more hosts than this take turns. */
const MOST_TRANSFERS = 16;
const CACHE_BYTES = 4 << 20;
const GROWTH_BYTES = 1 << 20;

const megabytes = (bytes: number): string => `${Number((Math.max(bytes, 0) / 1e6).toFixed(1))} MB`;

export function noRoom(what: string): Refusal {
  const { free, capacity } = room();
  return new Refusal(
    'no room',
    `the store has no room for ${what}: ${megabytes(free)} of ${megabytes(capacity)} is free`,
  );
}

const TURNS = Array.from({ length: MOST_TRANSFERS }, (_, index) => `${RUN_DIR}/turn-${index}`);

/** The turn is this session's until that ends. */
export function takeTurn(): void {
  if (!TURNS.some((turn) => tryLock(turn) !== undefined))
    throw new Refusal('busy', 'the store is busy with other hosts');
}

export function isAnyTurnTaken(): boolean {
  return TURNS.some((turn) => {
    const fd = tryLock(turn);
    if (fd !== undefined) close(fd);
    return fd === undefined;
  });
}

export function draftsOf(name: string): string[] {
  const names = listDirectory(DIRECTORIES.drafts).filter((each) => each.startsWith(`${name}.`));
  return names.map((each) => `${DIRECTORIES.drafts}/${each}`);
}

/** Sends the files from `offset` on, as one stream. They are opened first, since a newer copy may take one's name. */
export async function sendFiles({ writer }: Duplex, paths: string[], offset = 0): Promise<void> {
  const files = paths.map((path) => open(path, 'read')).map((fd) => ({ fd, size: sizeOf(`/proc/self/fd/${fd}`) }));
  send<Answer>(writer, { type: 'stream', size: files.reduce((sum, { size }) => sum + size - offset, 0) });
  for (const { fd, size } of files) {
    seek(fd, offset);
    for (let at = offset, dropped = 0, bytes; !writer.isBroken && (bytes = readSome(fd, 'read', size - at))?.length;) {
      writer.write(bytes);
      at += bytes.length;
      if (at - dropped > CACHE_BYTES) dropCache(fd, (dropped = at));
      await writer.room();
    }
    dropCache(fd);
    close(fd);
  }
}

export interface Incoming {
  /** No two that are under way have one name. */
  name: string;
  size: number;
  path: string;
  /** Called under the lock, just before the archive gets its path. It may still refuse. */
  header(digest: string | undefined): object;
  afterwards?(): void;
}

export async function receiveFile({ reader, writer }: Duplex, incoming: Incoming): Promise<void> {
  const { name, size, path } = incoming;
  // The sender has given up on an earlier try, whose session may not know that yet.
  for (const old of draftsOf(name)) ifPossible(() => unlink(old));
  const draft = `${DIRECTORIES.drafts}/${name}.${ownPid()}`;
  const fd = open(draft, 'create');
  let promised = 0;
  // Copies that grew side by side could fill the store, and then none would fit.
  const reserve = (least: number, spare: number): void =>
    locked(() => {
      const { free } = room();
      if (least - promised > free) throw noRoom(megabytes(least));
      truncate(fd, (promised = Math.min(least + spare, promised + free)), draft);
    });
  try {
    reserve(HEADER_BYTES + size, 0);
    send<Answer>(writer, { type: 'ready' });
    let [at, dropped, message]: [number, number, Transfer | undefined] = [HEADER_BYTES, 0, undefined];
    seek(fd, at);
    while ((message = await within(STALL_MS, receive<Transfer>(reader))) && message.type === 'bytes') {
      at += message.payload.length;
      if (at > promised) reserve(at, GROWTH_BYTES);
      writeAll(fd, message.payload, draft);
      if (at - dropped > CACHE_BYTES) dropCache(fd, (dropped = at));
    }
    if (message?.type !== 'end') throw new Refusal('failed', 'the copy was cut short');
    truncate(fd, at, draft);
    sync(fd, draft);
    dropCache(fd);
    const { digest } = message;
    locked(() => commit(fd, draft, incoming, digest));
    syncDirectory(parentOf(path));
    send<Answer>(writer, { type: 'stored' });
  } finally {
    close(fd);
    ifPossible(() => unlink(draft));
  }
}

function commit(fd: number, draft: string, incoming: Incoming, digest: string | undefined): void {
  const header = encode(`${JSON.stringify(incoming.header(digest))}\n`);
  if (header.length > HEADER_BYTES) throw new Refusal('failed', "the copy's path is too long");
  seek(fd, 0);
  writeAll(fd, header, draft);
  sync(fd, draft);
  makeDirectories(parentOf(incoming.path));
  rename(draft, incoming.path);
  incoming.afterwards?.();
}
