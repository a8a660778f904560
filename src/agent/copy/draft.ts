// A copy arrives in a hidden directory, and is moved to its place only when it is whole.
import { Failure } from '../command-line.js';
import { ERRNO, hasErrno, ifPossible } from '../system/engine.js';
import {
  chmod,
  isType,
  listDirectory,
  lstat,
  makeDirectories,
  makeDirectory,
  parentOf,
  remove,
  rename,
  stat,
  unlink,
} from '../system/files.js';
import { DRAFT, Unpacker, pack, setAttributes } from './archive.js';

const isRealDirectory = (path: string): boolean =>
  isType(
    'directory',
    ifPossible(() => lstat(path)),
  );

export class Draft {
  /** Those that are not yet discarded. */
  static readonly all = new Set<Draft>();

  readonly unpacker: Unpacker;
  private readonly home: string;
  /** The read-only directories that were in the way, with their modes. */
  private readonly opened = new Map<string, number>();

  /** The draft lies in `near`. A directory that is at `target` may be a volume, and a rename cannot cross into one. */
  constructor(
    private readonly target: string,
    near = isRealDirectory(target) ? target : parentOf(target),
  ) {
    makeDirectories(near);
    if (near === target) this.open(near);
    this.home = `${near}/${DRAFT}${Math.random().toString(36).slice(2)}`;
    this.unpacker = new Unpacker(`${this.home}/copy`);
    Draft.all.add(this);
    makeDirectory(this.home, 0o700);
  }

  /** A directory that is there already keeps the files that only it has. */
  place(): void {
    makeDirectories(parentOf(this.target));
    this.move(this.unpacker.top, this.target);
    this.discard();
    for (const [name, attributes] of [...this.unpacker.directories].reverse())
      setAttributes(`${this.target}${name}/.`, attributes);
  }

  discard(): void {
    if (!Draft.all.delete(this)) return;
    ifPossible(() => this.unpacker.close());
    ifPossible(() => remove(this.home));
    for (const [path, mode] of [...this.opened].reverse()) ifPossible(() => chmod(path, mode));
  }

  private move(from: string, to: string): void {
    if (!isRealDirectory(from)) {
      if (isRealDirectory(to)) throw new Failure(`${to} is a directory`);
      return void (tryRename(from, to) || copyAcross(from, to));
    }
    if (!isType('directory', stat(to))) {
      ifPossible(() => unlink(to));
      if (tryRename(from, to)) return;
      makeDirectory(to, 0o700);
    }
    this.open(to);
    for (const name of listDirectory(from)) this.move(`${from}/${name}`, `${to}/${name}`);
  }

  private open(directory: string): void {
    const { mode = 0o700 } = stat(directory) ?? {};
    if ((mode & 0o700) === 0o700 || this.opened.has(directory)) return;
    this.opened.set(directory, mode);
    // A volume's top directory may be someone else's.
    ifPossible(() => chmod(directory, mode | 0o700));
  }
}

/** Gives false if `to` is in another volume. */
function tryRename(from: string, to: string): boolean {
  try {
    rename(from, to);
    return true;
  } catch (error) {
    if (hasErrno(error, ERRNO.EXDEV)) return false;
    throw error;
  }
}

function copyAcross(from: string, to: string): void {
  const draft = new Draft(to);
  try {
    for (const piece of pack(from)) draft.unpacker.take(piece);
    rename(draft.unpacker.top, to);
  } finally {
    draft.discard();
  }
}
