import { posix } from 'node:path';
import type { V1EnvVar, V1Job, V1ResourceRequirements, V1Volume } from '@kubernetes/client-node';
import { batchJob } from '../jobs/batch-job.js';
import { readJob } from '../jobs/job.js';
import { PREFIX } from '../jobs/labels.js';
import { isDnsLabel, isDnsName } from '../jobs/names.js';
import { quote } from '../jobs/refusal.js';
import { JOB_ROOM } from '../plan/pod/volumes.js';
import { DEPOT } from '../remote/stage.js';
import { LIVE_DIR } from '../ssh/paths.js';
import { UsageError } from './errors.js';

/** The flags that shape the Job. */
export interface JobFlags {
  image?: string;
  pods?: number;
  launcher?: string;
  upload?: string;
  download?: string;
  cpus?: string;
  memory?: string;
  gpus?: number;
  env?: string[];
  volume?: string[];
  label?: string[];
  annotation?: string[];
}

const UPLOAD_DIR = '/upload';
const CPUS = /^(?=.*[1-9])(\d*\.?\d+|\d+m)$/;
/** A number alone would be bytes, and `m` thousandths of one. */
const MEMORY = /^(?=.*[1-9])\d*\.?\d+([KMGT]i|[kMGT])$/;

type Mounted = V1Volume & { mountPath: string };

/** An ordinary Indexed Job. Throws if jobssh's webhook would refuse it. */
export function jobFor(name: string, namespace: string | undefined, command: string[], flags: JobFlags): V1Job {
  const { image, pods = 1, upload, label } = flags;
  if (!isDnsLabel(name))
    throw new UsageError(`the name ${quote(name)} must be up to 63 lower-case letters, digits and dashes`);
  if (!image || /\s/.test(image)) throw new UsageError('name an image with --image');
  if (!command[0]) throw new UsageError('give a command after --, as in: jobssh submit NAME --image IMAGE -- hostname');
  const [env, volumes] = [variablesFor(flags), volumesFor(flags)];
  const paths = volumes.map(({ mountPath }) => posix.resolve(mountPath));
  const shared = paths.find((path, index) => paths.indexOf(path) < index);
  if (shared) throw new UsageError(`two volumes cannot both be at ${shared}; give --volume another path`);
  const container = {
    name: 'main',
    image,
    command: [`${LIVE_DIR}/run`, ...(command[0].startsWith('-') ? ['--'] : []), ...command.map(unexpanded)],
    workingDir: upload === undefined ? undefined : UPLOAD_DIR,
    env: unlessEmpty(env),
    resources: resourcesFor(flags),
    volumeMounts: unlessEmpty(volumes.map(({ name, mountPath }) => ({ name, mountPath }))),
  };
  const labels = label && Object.fromEntries(label.map((each) => pairIn('--label', each)));
  const job = {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name, namespace, labels, annotations: annotationsFor(flags) },
    spec: {
      completionMode: 'Indexed',
      completions: pods,
      parallelism: pods,
      backoffLimit: 0,
      podReplacementPolicy: 'Failed',
      podFailurePolicy: {
        rules: [{ action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget', status: 'True' }] }],
      },
      template: {
        spec: {
          restartPolicy: 'Never',
          containers: [container],
          volumes: unlessEmpty(volumes.map((volume) => ({ ...volume, mountPath: undefined }))),
        },
      },
    },
  };
  readJob(batchJob, job);
  return job;
}

function annotationsFor({ launcher, cpus, gpus, annotation = [] }: JobFlags): Record<string, string> {
  const advised = {
    enabled: 'true',
    toolkit: 'true',
    'startup-files': 'skip',
    ...(launcher !== undefined && { launcher }),
  };
  const own = annotation.map((each) =>
    pairIn('--annotation', each.startsWith(PREFIX) ? each.slice(PREFIX.length) : each),
  );
  const all = { ...advised, ...(cpus && !gpus && { slots: 'cpu' }), ...Object.fromEntries(own) };
  if (all.enabled !== 'true') throw new UsageError('a submitted job needs jobssh; leave out --annotation enabled');
  return Object.fromEntries(Object.entries(all).map(([name, value]) => [PREFIX + name, value]));
}

function variablesFor({ env = [], upload, download }: JobFlags): V1EnvVar[] {
  const values = new Map(env.map((each) => (each.includes('=') ? pairIn('--env', each) : [each, localValue(each)])));
  if (upload !== undefined) values.set('JOBSSH_UPLOAD', UPLOAD_DIR);
  if (download !== undefined) values.set('JOBSSH_DOWNLOAD', downloadPath(download));
  return [...values].map(([name, value]) => ({ name, value: unexpanded(value) }));
}

function localValue(name: string): string {
  const value = Object.hasOwn(process.env, name) ? process.env[name] : undefined;
  if (value === undefined) throw new UsageError(`--env ${quote(name)} is not set here; give it as NAME=VALUE`);
  return value;
}

/** It names a place in the pods, and one on this machine too. */
export function downloadPath(text: string): string {
  const path = posix.normalize(text).replace(/(.)\/$/, '$1');
  if (text !== '' && !/^(\/|[A-Za-z]:|~(\/|$)|\.\.(\/|$))|\\/.test(path)) return path;
  throw new UsageError(`--download is ${quote(text)} but must be a path inside the working directory, such as out`);
}

function resourcesFor({ cpus, memory, gpus }: JobFlags): V1ResourceRequirements | undefined {
  if (cpus !== undefined && !CPUS.test(cpus))
    throw new UsageError(`--cpus is ${quote(cpus)} but must be like 4 or 0.5`);
  if (memory !== undefined && !MEMORY.test(memory)) {
    throw new UsageError(`--memory is ${quote(memory)} but must be like 512Mi or 16Gi`);
  }
  const amounts = {
    ...(cpus && { cpu: cpus }),
    ...(memory && { memory }),
    ...(gpus && { 'nvidia.com/gpu': `${gpus}` }),
  };
  return cpus || memory || gpus ? { requests: amounts, limits: amounts } : undefined;
}

function volumesFor({ upload, download, gpus, memory, volume = [] }: JobFlags): Mounted[] {
  const onDisk = { sizeLimit: JOB_ROOM };
  return [
    ...(upload === undefined ? [] : [{ name: 'upload', mountPath: UPLOAD_DIR, emptyDir: onDisk }]),
    ...((upload ?? download) === undefined ? [] : [{ name: 'stage', mountPath: DEPOT, emptyDir: onDisk }]),
    // NCCL and PyTorch's DataLoader crash on the default 64 MiB.
    ...(gpus
      ? [{ name: 'shm', mountPath: '/dev/shm', emptyDir: { medium: 'Memory', sizeLimit: memory ?? JOB_ROOM } }]
      : []),
    ...volume.map(claimIn),
  ];
}

function claimIn(text: string, index: number): Mounted {
  const [, claimName = '', mountPath] = /^([^:]+):(\/[^:]+)$/.exec(text) ?? [];
  if (mountPath && isDnsName(claimName))
    return { name: `claim-${index}`, mountPath, persistentVolumeClaim: { claimName } };
  throw new UsageError(`--volume is ${quote(text)} but must be a claim's name and a path, such as datasets:/data`);
}

function pairIn(flag: string, text: string): [string, string] {
  const [, name, value = ''] = /^([^=\s]+)=(.*)$/s.exec(text) ?? [];
  if (!name) throw new UsageError(`${flag} is ${quote(text)} but must be NAME=VALUE`);
  return [name, value];
}

/** Kubernetes would replace $(NAME) by a variable, and $$ by $. */
function unexpanded(text: string): string {
  return text.replace(/\$(?=[$(])/g, '$$$$');
}

function unlessEmpty<Item>(items: Item[]): Item[] | undefined {
  return items.length > 0 ? items : undefined;
}
