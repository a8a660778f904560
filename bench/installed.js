import { installChart } from '../test/support/chart.js';
import { webhookAnswers } from '../test/support/replica.js';

/** jobssh from its image, for the parts that need real pods. */
export async function install() {
  await installChart({ keyPoolSize: 8 }, { flags: ['--wait'] });
  await webhookAnswers();
}
