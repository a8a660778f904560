// The parts that need real pods, with jobssh installed from its image. bench/run starts it on the cluster's network.
import { installChart, uninstallChart } from '../test/support/chart.js';
import { must } from '../test/support/shell.js';
import { webhookAnswers } from '../test/support/replica.js';
import { showMachine } from './figures.js';
import { logins, toolkit } from './logins.js';
import { outside } from './outside.js';
import { jobs } from './whole-jobs.js';

const PARTS = { jobs, logins, toolkit, outside };

await showMachine();
await installChart({ keyPoolSize: 8 }, { flags: ['--wait'] });
try {
  await webhookAnswers();
  for (const name of process.argv.slice(2)) {
    console.log(`\n${name}`);
    await PARTS[name]();
    await must('kubectl', ['delete', 'namespace', '-l', 'test=jobssh']);
  }
} finally {
  await uninstallChart();
}
process.exit(0);
