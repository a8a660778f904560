import type { V1Container, V1Pod, V1PodSpec } from '@kubernetes/client-node';
import { DEFAULT_SETTINGS } from '../../jobs/settings.js';
import { LIVE_DIR } from '../../ssh/paths.js';
import { isWithin, normalized } from './paths.js';
import { VOLUMES } from './volumes.js';
import type { PodPlan } from './plan.js';

const OUT = '/etc/jobssh-prepared';

export interface Preparation {
  initContainers: V1Container[];
  /** The containers that use private copies, each with its directory in the prepared volume. */
  directories: Map<V1Container, string>;
}

function userOf(spec: V1PodSpec, container: V1Container): number | undefined {
  return container.securityContext?.runAsUser ?? spec.securityContext?.runAsUser;
}

/** Whether the spec says so. An image's own USER cannot be seen at admission. */
export function isNonRoot(spec: V1PodSpec, container: V1Container): boolean {
  const user = userOf(spec, container);
  return user === undefined
    ? (container.securityContext?.runAsNonRoot ?? spec.securityContext?.runAsNonRoot) === true
    : user !== 0;
}

export function mayBeUnprivileged(spec: V1PodSpec, container: V1Container): boolean {
  return userOf(spec, container) !== 0 || (container.securityContext?.capabilities?.drop?.length ?? 0) > 0;
}

/**
 * Files of a Secret belong to root and take the pod's fsGroup, so only a plain root container can use them as they are.
 * For the others an init container makes copies: one for each image, user and home. It needs a shell, so an image that
 * shows no sign of using one (a metrics exporter, say) gets plain mounts and cannot stop the pod.
 */
export function planPreparation(pod: V1Pod, chosen: V1Container[], { job }: PodPlan): Preparation {
  const spec = pod.spec as V1PodSpec;
  const { sshDir, containers: named } = job.settings;
  const podNeedsIt = spec.securityContext?.fsGroup !== undefined || sshDir !== DEFAULT_SETTINGS.sshDir;
  const suited = imagesWithShell(pod, chosen);
  const initContainers = new Map<string, V1Container>();
  const directories = new Map<V1Container, string>();
  for (const container of chosen) {
    if (!(podNeedsIt || isNonRoot(spec, container)) || !(named || suited.has(container.image))) continue;
    const profile = JSON.stringify([userOf(spec, container), container.image, homeOf(container)]);
    const init =
      initContainers.get(profile) ?? initContainer(`jobssh-prepare-${initContainers.size}`, container, sshDir);
    initContainers.set(profile, init);
    directories.set(container, init.name);
  }
  return { initContainers: [...initContainers.values()], directories };
}

function imagesWithShell(pod: V1Pod, chosen: V1Container[]): Set<string | undefined> {
  const signs =
    /(^|[\s/])((ba|da|z)?sh|sshd?|pdsh|mpirun|mpiexec|deepspeed|horovodrun)(\s|$|\.)|\.sh(\s|$)|\/etc\/jobssh/;
  const marked = chosen.filter(({ command, args }) => signs.test([...(command ?? []), ...(args ?? [])].join(' ')));
  const preferred = pod.metadata?.annotations?.['kubectl.kubernetes.io/default-container'];
  const regular = (containers: V1Container[]): V1Container[] =>
    containers.filter((c) => pod.spec?.containers.includes(c));
  // The main container is the pod's declared default; else the first, unless another is plainly the one.
  const main = chosen.find(({ name }) => name === preferred) ?? regular(marked)[0] ?? regular(chosen)[0];
  return new Set([...marked, ...(main ? [main] : [])].map(({ image }) => image));
}

/**
 * A `HOME` that the spec sets to a plain path. `mounted` if it is a volume, which the init container does not have.
 * One that lies deeper in a volume is left out: nothing tells whether it exists.
 */
function homeOf({ env, volumeMounts = [] }: V1Container): { path: string; mounted: boolean } | undefined {
  const given = env?.findLast(({ name }) => name === 'HOME')?.value ?? '';
  if (!/^\/[\w./-]*$/.test(given)) return undefined;
  const path = normalized(given);
  const mounts = volumeMounts.map(({ mountPath }) => normalized(mountPath));
  if (mounts.includes(path)) return { path, mounted: true };
  return mounts.some((mount) => isWithin(path, mount)) ? undefined : { path, mounted: false };
}

function initContainer(name: string, model: V1Container, sshDir: string): V1Container {
  // With the model's CPU and memory, a ResourceQuota accepts the pod and its QoS class and total request stay the same.
  const basics = (amounts: Record<string, string> | undefined): Record<string, string> | undefined =>
    amounts &&
    Object.fromEntries(Object.entries(amounts).filter(([key]) => /^(cpu|memory|ephemeral-storage)$/.test(key)));
  const home = homeOf(model);
  return {
    name,
    image: model.image,
    imagePullPolicy: model.imagePullPolicy,
    command: ['/bin/sh', `${LIVE_DIR}/prepare`, `${OUT}/${name}`, sshDir, ...(home?.mounted ? [home.path] : [])],
    ...(home && { env: [{ name: 'HOME', value: home.path }] }),
    resources: { requests: basics(model.resources?.requests), limits: basics(model.resources?.limits) },
    securityContext: structuredClone(model.securityContext),
    terminationMessagePath: '/dev/termination-log',
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: [
      { name: VOLUMES.source, mountPath: LIVE_DIR, readOnly: true },
      { name: VOLUMES.prepared, mountPath: OUT },
    ],
  };
}
