import { posix } from 'node:path';
import type { V1Container, V1Pod, V1PodSpec } from '@kubernetes/client-node';
import { DEFAULT_SETTINGS, type Settings } from '../../jobs/settings.js';
import { homeOf, prepareContainer, toolkitContainer, valueOf } from './init-containers.js';
import { isCovered, isWithin, mountPointsOf } from './paths.js';
import type { PodPlan } from './plan.js';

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

/** Whether only the image can tell what this container needs, or a plain mount cannot give it. */
function needsPreparing(spec: V1PodSpec, container: V1Container, { sshDir, toolkit }: Settings): boolean {
  // Files of a Secret belong to root and take the pod's fsGroup, so only a plain root container can use them as they are.
  const needsCopies =
    isNonRoot(spec, container) || spec.securityContext?.fsGroup !== undefined || sshDir !== DEFAULT_SETTINGS.sshDir;
  return toolkit || needsCopies || hasReadOnlyRoot(container) || isCovered(`${sshDir}/config`, container);
}

export function hasReadOnlyRoot({ securityContext }: V1Container): boolean {
  return securityContext?.readOnlyRootFilesystem === true;
}

/**
 * An init container prepares the files: one for each image, user and home. It needs a shell, so an image that shows no
 * sign of using one (a metrics exporter, say) gets plain mounts and cannot stop the pod.
 */
export function planPreparation(pod: V1Pod, chosen: V1Container[], plan: PodPlan): Preparation {
  const spec = pod.spec as V1PodSpec;
  const { settings } = plan.job;
  const suited = imagesWithShell(pod, chosen);
  const prepared = chosen.filter(
    (container) => needsPreparing(spec, container, settings) && (settings.containers || suited.has(container.image)),
  );
  const initContainers = new Map<string, V1Container>();
  const directories = new Map<V1Container, string>();
  for (const container of prepared) {
    const layout = layoutOf(container, settings);
    const profile = JSON.stringify([userOf(spec, container), container.image, homeOf(container), layout]);
    const init =
      initContainers.get(profile) ?? prepareContainer(`jobssh-prepare-${initContainers.size}`, container, plan);
    initContainers.set(profile, init);
    directories.set(container, init.name);
  }
  const [main] = prepared;
  const toolkit = settings.toolkit && main ? [toolkitContainer(main, plan)] : [];
  return { initContainers: [...toolkit, ...initContainers.values()], directories };
}

/** What else decides where files are placed: with the toolkit nearly anywhere, and without it only over the home. */
function layoutOf(container: V1Container, { sshDir, toolkit }: Settings): unknown[] {
  const mounts = mountPointsOf(container);
  if (toolkit) return [valueOf(container, 'PATH'), ...mounts];
  const home = posix.dirname(sshDir);
  return mounts.filter((mount) => isWithin(mount, home) || isWithin(home, mount));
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
