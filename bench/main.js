// Prints each figure beside its baseline from the same run. bench/run starts it on the cluster's network.
import { availableParallelism, cpus } from 'node:os';
import { uninstallChart } from '../test/support/chart.js';
import { request } from '../test/support/kube.js';
import { stopReplicas } from '../test/support/replica.js';
import { admission, limits } from './large-jobs.js';
import { memory } from './memory.js';
import { burst, ecdsa, latency, sustained } from './speed.js';
import { clearUp, install, volcanoRuns } from './subjects.js';

const PARTS = { latency, burst, sustained, ecdsa, admission, limits, memory };
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const unknown = names.find((name) => !(name in PARTS));
if (unknown) {
  console.error(`There is no part "${unknown}"; the parts are ${Object.keys(PARTS).join(', ')}.`);
  process.exit(2);
}

const withVolcano = await volcanoRuns();
const { gitVersion } = await request('GET', '/version');
console.log(`${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}, Kubernetes ${gitVersion}`);
if (!withVolcano) console.log('No Volcano controller runs in this cluster, so its plugin is not measured.');
await install();
try {
  for (const name of names) {
    console.log(`\n${name}`);
    await PARTS[name]({ withVolcano });
    await stopReplicas();
    await clearUp();
  }
} finally {
  await stopReplicas();
  await uninstallChart();
}
process.exit(0);
