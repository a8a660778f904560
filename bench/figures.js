import { availableParallelism, cpus } from 'node:os';
import { request } from '../test/support/kube.js';

export async function showMachine() {
  const { gitVersion } = await request('GET', '/version');
  console.log(
    `${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}, Kubernetes ${gitVersion}`,
  );
}

export function quantile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.min(Math.floor(values.length * share), values.length - 1)];
}

export const median = (values) => quantile(values, 0.5);

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The median milliseconds of each piece of work. They take turns, so that a slow spell of the machine hits all alike. */
export async function race(rounds, works, rest = () => undefined) {
  const times = works.map(() => []);
  for (let turn = 0; turn < rounds; turn++) {
    for (const [index, work] of works.entries()) {
      times[index].push(await timed(() => work(turn)));
      await rest(index);
    }
  }
  return times.map(median);
}

const round = (number) => (number >= 100 ? Math.round(number) : Number(number.toPrecision(3)));

/** `baselines` maps names to figures in the same unit; each is shown with the ratio of ours to it. */
export function show(measure, value, unit, baselines = {}) {
  const others = Object.entries(baselines)
    .filter(([, figure]) => figure !== undefined)
    .map(([name, figure]) => `${name}: ${round(figure)} ${unit}, ratio ${round(value / figure)}`);
  console.log(`  ${measure.padEnd(58)}${`${round(value)} ${unit}`.padEnd(14)}${others.join('; ')}`.trimEnd());
}
