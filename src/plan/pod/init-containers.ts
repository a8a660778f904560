import type { V1Container, V1EnvVar, V1VolumeMount } from '@kubernetes/client-node';
import { LIVE_DIR, TOOLKIT_DIR } from '../../ssh/paths.js';
import { isWithin, mountPointsOf, normalized } from './paths.js';
import type { PodPlan } from './plan.js';
import { VOLUMES } from './volumes.js';

const OUT = '/etc/jobssh-prepared';
export const TOOLKIT_MOUNT: V1VolumeMount = { name: VOLUMES.toolkit, mountPath: TOOLKIT_DIR, readOnly: true };

/** Copies the toolkit out of the jobssh image. */
export function toolkitContainer(model: V1Container, { cluster }: PodPlan): V1Container {
  return {
    ...modelledOn(model),
    name: 'jobssh-toolkit',
    image: cluster.toolkitImage,
    imagePullPolicy: 'IfNotPresent',
    command: ['/toolkit/bin/busybox', 'cp', '-Rf', '/toolkit/.', TOOLKIT_DIR],
    volumeMounts: [{ name: VOLUMES.toolkit, mountPath: TOOLKIT_DIR }],
  };
}

/** Runs `prepare` in the model's own image. */
export function prepareContainer(name: string, model: V1Container, { job }: PodPlan): V1Container {
  const { sshDir, toolkit } = job.settings;
  const home = homeOf(model);
  const path = toolkit ? valueOf(model, 'PATH') : undefined;
  const env: V1EnvVar[] = [
    ...(home ? [{ name: 'HOME', value: home.path }] : []),
    ...(path ? [{ name: 'PATH', value: path }] : []),
    ...(mountsToAvoid(model) ? [{ name: 'JOBSSH_MOUNTS', value: mountsToAvoid(model) }] : []),
  ];
  const shell = toolkit ? `${TOOLKIT_DIR}/tools/sh` : '/bin/sh';
  return {
    ...modelledOn(model),
    name,
    image: model.image,
    imagePullPolicy: model.imagePullPolicy,
    command: [shell, `${LIVE_DIR}/prepare`, `${OUT}/${name}`, sshDir, ...(home?.mounted ? [home.path] : [])],
    ...(env.length > 0 && { env }),
    volumeMounts: [
      { name: VOLUMES.source, mountPath: LIVE_DIR, readOnly: true },
      { name: VOLUMES.prepared, mountPath: OUT },
      ...(toolkit ? [TOOLKIT_MOUNT] : []),
    ],
  };
}

/** With the model's CPU and memory, a ResourceQuota accepts the pod and its QoS class and total request stay the same. */
function modelledOn({ resources, securityContext }: V1Container): Partial<V1Container> {
  const basics = (amounts: Record<string, string> | undefined): Record<string, string> | undefined =>
    amounts &&
    Object.fromEntries(Object.entries(amounts).filter(([key]) => /^(cpu|memory|ephemeral-storage)$/.test(key)));
  return {
    resources: { requests: basics(resources?.requests), limits: basics(resources?.limits) },
    securityContext: structuredClone(securityContext),
    terminationMessagePath: '/dev/termination-log',
    terminationMessagePolicy: 'FallbackToLogsOnError',
  };
}

/** The container's mount points, one a line, less the token's, which every pod has and no file is placed near. */
function mountsToAvoid(container: V1Container): string {
  return mountPointsOf(container)
    .filter((path) => !isWithin(path, '/var/run/secrets'))
    .join('\n');
}

export function valueOf({ env }: V1Container, variable: string): string | undefined {
  return env?.findLast(({ name }) => name === variable)?.value;
}

/**
 * A `HOME` that the spec sets to a plain path. `mounted` if it is a volume, which the init container does not have.
 * One that lies deeper in a volume is left out: nothing tells whether it exists.
 */
export function homeOf(container: V1Container): { path: string; mounted: boolean } | undefined {
  const given = valueOf(container, 'HOME') ?? '';
  if (!/^\/[\w./-]*$/.test(given)) return undefined;
  const path = normalized(given);
  const mounts = mountPointsOf(container);
  if (mounts.includes(path)) return { path, mounted: true };
  return mounts.some((mount) => isWithin(path, mount)) ? undefined : { path, mounted: false };
}
