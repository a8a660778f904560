import { statSync } from 'node:fs';
import { posix } from 'node:path';
import type { V1Job } from '@kubernetes/client-node';
import { stringify } from 'yaml';
import { PROGRAM_NAME } from './arguments.js';
import { UsageError } from './errors.js';
import { note } from './progress.js';
import { withSession, type SessionFlags } from './session.js';
import { abortedBySignal } from './signals.js';
import type { Submitted } from './submit-copies.js';
import { createJob, existingJob, variableOf } from './submit-create.js';
import { readFolder } from './submit-folder.js';
import { accompany } from './submit-follow.js';
import { downloadPath, jobFor, type JobFlags } from './submit-job.js';
import { print } from './terminal.js';

interface Flags extends SessionFlags, JobFlags {
  detach?: boolean;
  attach?: boolean;
  dryRun?: boolean;
  output?: string;
}

const ONLY_FOR_NEW = [
  'image',
  'pods',
  'launcher',
  'download',
  'cpus',
  'memory',
  'gpus',
  'env',
  'volume',
  'label',
  'annotation',
  'dryRun',
];

export async function submit(words: string[], command: string[], flags: Flags): Promise<number> {
  const [name, ...others] = words;
  if (name === undefined || others.length > 0) throw new UsageError('name one job; its command goes after --');
  if (flags.output && !flags.dryRun) throw new UsageError('--output goes with --dry-run');
  if (flags.attach) return attach(name, command, flags);
  const job = jobFor(name, flags.namespace, command, flags);
  const copies = copiesOf(name, job, flags);
  if (flags.dryRun) return printJob(name, job, flags);
  return withSession(flags, async (session) => {
    const signal = abortedBySignal();
    const { metadata } = await createJob(session, name, job);
    note(`created job/${name} in namespace ${session.namespace}`);
    return accompany(session, { ...copies, uid: metadata?.uid ?? '' }, flags, signal);
  });
}

function attach(name: string, command: string[], flags: Flags): Promise<number> {
  if (command.length > 0 || ONLY_FOR_NEW.some((flag) => flag in flags)) {
    throw new UsageError('--attach takes all from the Job that exists; only --upload and --detach go with it');
  }
  return withSession(flags, async (session) => {
    const job = await existingJob(session, name);
    if (flags.upload !== undefined && !variableOf(job, 'JOBSSH_UPLOAD'))
      throw new UsageError(`job/${name} takes no upload`);
    const submitted = { ...copiesOf(name, job, flags), uid: job.metadata?.uid ?? '' };
    return accompany(session, submitted, flags, abortedBySignal());
  });
}

/** Finds what is wrong on this machine before a job spends hours. */
function copiesOf(name: string, job: V1Job, { upload, detach }: Flags): Omit<Submitted, 'uid'> {
  const wanted = variableOf(job, 'JOBSSH_DOWNLOAD');
  const download = wanted ? downloadPath(wanted) : undefined;
  if (download && detach) {
    throw new UsageError(
      '--detach cannot go with --download, since nobody would fetch it; write the results to a --volume',
    );
  }
  if (download && statSync(download, { throwIfNoEntry: false })?.isDirectory() === false) {
    throw new UsageError(`the results go into a directory ${download}, but that is a file here; move it away`);
  }
  return {
    name,
    isStaged: !!(download ?? variableOf(job, 'JOBSSH_UPLOAD')),
    download,
    upload: upload === undefined ? undefined : readFolder(upload, { name, download, volumes: volumesInUpload(job) }),
  };
}

/** The upload must not overwrite what they hold. */
function volumesInUpload(job: V1Job): string[] {
  const mounts = job.spec?.template.spec?.containers.flatMap(({ volumeMounts }) => volumeMounts ?? []) ?? [];
  return mounts.map(({ mountPath }) => posix.relative(variableOf(job, 'JOBSSH_UPLOAD') ?? '/', mountPath));
}

function printJob(name: string, job: V1Job, { output, upload, download }: Flags): number {
  const attaching = `${PROGRAM_NAME} submit ${name} --attach${upload === undefined ? '' : ' --upload DIR'}`;
  const comment = (upload ?? download) === undefined ? '' : `# Apply this, and then run: ${attaching}\n`;
  const yaml = stringify(job, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false, directives: false });
  print(output === 'json' ? JSON.stringify(job, undefined, 2) : comment + yaml.trimEnd());
  return 0;
}
