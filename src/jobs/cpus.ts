import { mainContainer } from './main-container.js';
import { containersOf, type Container, type PodTemplate } from './schema.js';

const EXPONENTS: Record<string, number> = { n: -9, u: -6, m: -3, k: 3 };

/** A Kubernetes quantity such as `2`, `1.5` or `2500m`. */
function toCpus(quantity: string | number = 0): number {
  return Math.max(Number(String(quantity).replace(/[numk]$/, (suffix) => `e${EXPONENTS[suffix]}`)) || 0, 0);
}

/** The main container's CPU limit, else its request, else those of the pod as a whole. 0 if none is given. */
export function countCpus(template: PodTemplate, named: string[] | undefined): number {
  const amounts = [mainContainer(template, named)?.resources, template.spec.resources].flatMap(
    (resources) => resources?.limits?.cpu ?? resources?.requests?.cpu ?? [],
  );
  return Math.floor(toCpus(amounts[0]));
}

/** The kubelet gives cores of its own only to a container with whole CPUs in a Guaranteed pod. */
export function mayOwnCores(template: PodTemplate, named: string[] | undefined): boolean {
  const isGuaranteed = ({ resources }: Container): boolean => {
    const { cpu, memory } = resources?.limits ?? {};
    return cpu !== undefined && memory !== undefined && toCpus(resources?.requests?.cpu ?? cpu) === toCpus(cpu);
  };
  const limit = toCpus(mainContainer(template, named)?.resources?.limits?.cpu);
  return limit >= 1 && Number.isInteger(limit) && containersOf(template).every(isGuaranteed);
}
