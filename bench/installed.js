import { installChart } from '../test/support/chart.js';
import { webhookAnswers } from '../test/support/replica.js';

export const KEY_POOL_SIZE = 8;

/** jobssh from its image, for the parts that need real pods. */
export async function install() {
  await installChart({ keyPoolSize: KEY_POOL_SIZE }, { flags: ['--wait'] });
  await webhookAnswers();
}
