import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { loadReleases } from '../test/e2e/previous-release.js';
import { HOME, uninstallChart } from '../test/support/chart.js';
import { webhookAnswers } from '../test/support/replica.js';
import { must } from '../test/support/shell.js';
import { KEY_POOL_SIZE, install } from './installed.js';

/** Does the work with an earlier release installed in place of this one. It gets that release's built tree. */
export async function underRelease(version, work) {
  const directory = mkdtempSync(join(tmpdir(), 'jobssh-bench-'));
  try {
    await Promise.all([loadReleases(directory, [version]), uninstallChart()]);
    const chart = join(directory, version, 'charts/jobssh');
    const values = `image.repository=jobssh,image.tag=${version},keyPoolSize=${KEY_POOL_SIZE}`;
    await must('helm', ['install', 'jobssh', chart, '-n', HOME, '--set', values, '--wait']);
    await webhookAnswers();
    return await work(join(directory, version));
  } finally {
    rmSync(directory, { recursive: true });
    await uninstallChart();
    await install();
  }
}
