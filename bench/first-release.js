// jobssh 0.1.0 as a second release, with its own chart, so that it can take turns with this tree in one run.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buildRelease } from '../test/e2e/previous-release.js';
import { HOME } from '../test/support/chart.js';
import { kubectl } from '../test/support/kube.js';
import { asInImage } from '../test/support/replica.js';
import { must } from '../test/support/shell.js';
import { BASELINE, startJobssh, viaJobssh } from './subjects.js';

const release = { namespace: HOME, name: 'jobssh-first' };

/** Calls `measure` with a subject that only 0.1.0 serves, and on whose namespace alone its policies bear. */
export async function withFirstRelease(measure) {
  const directory = mkdtempSync(join(tmpdir(), 'jobssh-bench-'));
  const [tree, subject] = await Promise.all([buildRelease('0.1.0', directory), viaJobssh({}, BASELINE)]);
  const helm = (verb, ...args) => must('helm', [verb, release.name, '-n', HOME, ...args]);
  await helm('install', join(tree, 'charts/jobssh'), '--set', `namespaces={${subject.namespace}}`);
  try {
    const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': subject.namespace } };
    const patch = JSON.stringify({ spec: { matchResources: { namespaceSelector } } });
    for (const policy of ['guard', 'warnings'])
      await kubectl(HOME, 'patch', `validatingadmissionpolicybinding/${release.name}-${policy}`, '-p', patch);
    const replica = await startJobssh(256, { ...asInImage({}, tree), release });
    await measure(subject).finally(() => replica.stop());
  } finally {
    await helm('uninstall');
    rmSync(directory, { recursive: true });
  }
}
