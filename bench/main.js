// The parts that measure the controller and the webhooks. bench/run starts it on the cluster's network.
import { uninstallChart } from '../test/support/chart.js';
import { stopReplicas } from '../test/support/replica.js';
import { showMachine } from './figures.js';
import { fairness, restart } from './isolation.js';
import { admission, limits } from './large-jobs.js';
import { memory } from './memory.js';
import { alone, burst, ecdsa, latency, sustained } from './speed.js';
import { clearUp, install, volcanoRuns } from './subjects.js';

const PARTS = { latency, alone, burst, sustained, ecdsa, admission, limits, fairness, restart, memory };
const names = process.argv.slice(2);

const withVolcano = await volcanoRuns();
await showMachine();
if (!withVolcano) console.log('No Volcano controller runs in this cluster, so its plugin is not measured.');
await install();
try {
  for (const name of names) {
    console.log(`\n${name}`);
    await PARTS[name]({ withVolcano });
    await stopReplicas();
    if (!process.env.THROW_AWAY) await clearUp();
  }
} finally {
  await stopReplicas();
  await uninstallChart();
}
process.exit(0);
