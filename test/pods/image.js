// The root file system of the test image, and what is laid over it to give it another /bin/sh.
import { copyFileSync, mkdirSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { must } from '../support/shell.js';

export const CACHE = process.env.JOBSSH_CACHE ?? '/var/tmp/jobssh-cache';
const APPLETS = 'sh cat chmod date dd mkdir mkfifo rm sed sleep sort timeout tr'.split(' ');

/** `derive` unpacks its base, once a machine. */
export async function imageRoot() {
  await must('sh', ['-c', 'test/cluster/derive mpi unchanged >/dev/null']);
  const config = JSON.parse(await must('tar', ['-xOf', `${CACHE}/images/mpi.tar`, 'config.json']));
  return `${CACHE}/roots/${config.rootfs.diff_ids[0].split(':')[1]}`;
}

export async function builtEngine() {
  await must('scripts/image', ['toolkit']);
  return resolve('build/toolkit/toolkit/engine');
}

/** dash is Debian's own, bash is what Red Hat's images have, and busybox brings Alpine's shell and tools. */
export function flavour(directory, shell) {
  const bin = join(directory, 'usr/bin');
  mkdirSync(bin, { recursive: true });
  if (shell === 'bash') symlinkSync('bash', join(bin, 'sh'));
  if (shell === 'busybox') {
    copyFileSync('/bin/busybox', join(bin, 'busybox'));
    for (const applet of APPLETS) symlinkSync('busybox', join(bin, applet));
  }
  return directory;
}
