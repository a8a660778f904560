// Turns a tree into the pieces of an archive, and back.
import { Failure } from '../command-line.js';
import { close, closeWritten, readSome, writeAll } from '../system/descriptors.js';
import { ERRNO, hasErrno, ifPossible, type SystemError } from '../system/engine.js';
import {
  chmod,
  isType,
  lchown,
  lstat,
  makeDirectory,
  makeHardLink,
  makeNode,
  makeSymbolicLink,
  namesIn,
  open,
  readLink,
  setModified,
  stat,
  type FileStatus,
} from '../system/files.js';
import { ownUid } from '../system/self.js';
import type { Attributes, Piece, Via } from './pieces.js';

/** By their entries' names. */
export type Directories = Map<string, Attributes>;

/** The start of the name of a hidden directory in which a copy arrives. */
export const DRAFT = '.jobssh-copy.';

export interface PackOptions {
  /** A draft's directories do not have their own attributes yet. */
  directories?: Directories;
  /** The path from which an entry is read, which for a link may be that of a file. Undefined leaves it out. */
  sourceOf?(name: string, file: FileStatus): string | undefined;
  /** What cannot be opened is named in the archive, and what has just gone is passed over. */
  isLenient?: boolean;
}

export function* pack(top: string, options: PackOptions = {}): Generator<Piece, void> {
  const firstNames = new Map<string, string>();
  function* entry(name: string, file: FileStatus, via?: Via): Generator<Piece, boolean> {
    const { mode, uid, gid, seconds, nanoseconds } = options.directories?.get(name) ?? file;
    const sameAs = firstNames.get(file.id);
    if (file.links > 1 && !isType('directory', file) && sameAs === undefined) firstNames.set(file.id, name);
    const target = isType('link', file) ? readLink(top + name) : undefined;
    const device = file.device || undefined;
    yield { type: 'entry', name, mode, uid, gid, seconds, nanoseconds, device, target, sameAs, via };
    return sameAs === undefined;
  }
  function* tree(name: string): Generator<Piece, void> {
    try {
      const own = lstat(top + name);
      const path = options.sourceOf ? options.sourceOf(name, own) : top + name;
      if (path === undefined) return;
      const via = path === top + name ? undefined : { target: readLink(top + name), path };
      const file = via ? lstat(path) : own;
      if (isType('file', file)) return yield* regularFile(path, (opened) => entry(name, opened, via));
      if (!isType('socket', file)) yield* entry(name, file);
      if (!isType('directory', file)) return;
      for (const child of namesIn(path)) if (!child.startsWith(DRAFT)) yield* tree(`${name}/${child}`);
    } catch (error) {
      if (!options.isLenient || !hasErrno(error, ERRNO.ENOENT, ERRNO.EACCES, ERRNO.ENAMETOOLONG)) throw error;
      if (!hasErrno(error, ERRNO.ENOENT)) yield { type: 'unread', name, why: (error as SystemError).reason };
    }
  }
  yield* tree('');
  yield { type: 'whole' };
}

/**
 * The size is that of the file that was opened, since a checkpoint may take its name at any moment. A log that grows is
 * copied as far as it went. `entry` gives false if the content has been sent under another name.
 */
function* regularFile(path: string, entry: (file: FileStatus) => Generator<Piece, boolean>): Generator<Piece, void> {
  const fd = open(path, 'read');
  try {
    const file = stat(`/proc/self/fd/${fd}`) ?? lstat(path);
    for (let left = (yield* entry(file)) ? file.size : 0; left > 0;) {
      const payload = readSome(fd, path, left);
      if (!payload?.length) throw new Failure(`${path} shrank while it was copied.`);
      left -= payload.length;
      yield { type: 'data', payload };
    }
  } finally {
    close(fd);
  }
}

export function setAttributes(path: string, attributes: Attributes): void {
  // A container's root may lack the right, and some file systems have no owners.
  const { uid = -1, gid = -1 } = attributes;
  if (ownUid() === 0) ifPossible(() => lchown(path, uid, gid));
  if (!isType('link', attributes)) ifPossible(() => chmod(path, attributes.mode));
  ifPossible(() => setModified(path, attributes));
}

/** Makes a tree at `top` from its pieces. Its directories stay open to us, since nothing can leave a read-only one. */
export class Unpacker {
  readonly directories: Directories = new Map();
  /** The files that stand for links, by their entries' names. */
  readonly resolvedLinks = new Map<string, Via>();
  isWhole = false;
  private file?: { fd: number; path: string; attributes: Attributes };

  constructor(readonly top: string) {}

  take(piece: Piece): void {
    if (piece.type === 'data') return this.file && writeAll(this.file.fd, piece.payload, this.file.path);
    this.close();
    if (piece.type === 'unread') return;
    if (piece.type === 'whole') return void (this.isWhole = true);
    const { name, mode, uid, gid, seconds, nanoseconds, device, target, sameAs } = piece;
    const [path, attributes] = [this.pathOf(name), { mode, uid, gid, seconds, nanoseconds }];
    if (piece.via) this.resolvedLinks.set(name, piece.via);
    if (sameAs !== undefined) return makeHardLink(path, this.pathOf(sameAs));
    if (isType('file', piece)) return void (this.file = { fd: open(path, 'create', 0o600), path, attributes });
    if (isType('directory', piece)) {
      makeDirectory(path, 0o700);
      return void this.directories.set(name, attributes);
    }
    if (target === undefined) makeNode(path, mode, device);
    else makeSymbolicLink(path, target);
    setAttributes(path, attributes);
  }

  close(): void {
    const { file } = this;
    this.file = undefined;
    if (!file) return;
    closeWritten(file.fd, file.path);
    setAttributes(file.path, file.attributes);
  }

  /** Only below a directory of this very copy, so that no name or link leads out of it. */
  private pathOf(name: string): string {
    const isInside =
      name === '' || (this.directories.has(name.slice(0, name.lastIndexOf('/'))) && /\/(?!\.\.?$)[^/]+$/.test(name));
    if (!isInside) throw new Failure('the copy has a name that leads out of it');
    return this.top + name;
  }
}
