// The parts that need real pods, with jobssh installed from its image. bench/run starts it on the cluster's network.
import { uninstallChart } from '../test/support/chart.js';
import { must } from '../test/support/shell.js';
import { agent } from './agent.js';
import { spread } from './copies.js';
import { showMachine } from './figures.js';
import { install } from './installed.js';
import { logins, toolkit } from './logins.js';
import { names } from './many-names.js';
import { outside } from './outside.js';
import { eviction, retry } from './recovery.js';
import { submit } from './submit.js';
import { jobs } from './whole-jobs.js';

const PARTS = { jobs, eviction, retry, names, logins, spread, toolkit, outside, agent, submit };

await showMachine();
try {
  await install();
  for (const name of process.argv.slice(2)) {
    console.log(`\n${name}`);
    await PARTS[name]();
    await must('kubectl', ['delete', 'namespace', '-l', 'test=jobssh']);
  }
} finally {
  await uninstallChart();
}
process.exit(0);
