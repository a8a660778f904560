import type { Job } from '../jobs/job.js';
import { clientFiles, isCurrent } from '../plan/keys.js';
import { neededObjects, withRole } from '../plan/needs.js';
import { keySecret } from '../plan/secrets.js';
import { withRetries } from './claim.js';
import { report, type Context } from './context.js';
import { findSecret, type Provisioned } from './provision.js';
import { saveSecret } from './write.js';

const AT_ONCE = 4;
/** After this many new keys the job goes to the back of the queue. */
const PER_TURN = 32;

/**
 * Gives each replica a Secret with its own key; returns false if some are left for another turn. No admission waits
 * for this: the kubelet holds a pod back until its Secret is there.
 */
export async function provisionReplicas(context: Context, job: Job, { id, authority }: Provisioned): Promise<boolean> {
  const hosts = withRole(neededObjects(job, id), 'replica');
  const counts = { made: 0, renewed: 0, restored: 0, unchanged: 0, adopted: 0, updated: 0 };
  while (hosts.length > 0 && counts.made + counts.renewed < PER_TURN) {
    const batch = hosts.splice(0, AT_ONCE).map(async ({ name, host }) => {
      const outcome = await withRetries(async (source) => {
        const found = await findSecret(context, job, name, source);
        const keys =
          found.kept && isCurrent(job, found.kept, authority, context.now())
            ? found.kept
            : clientFiles(job, await context.keys.take(job.settings.keyType), authority, host, context.now());
        return saveSecret(context, job, found, keySecret(job, id, name, keys));
      });
      counts[outcome]++;
    });
    await Promise.all(batch);
  }
  const replicas = (count: number): string => `${count} ${count === 1 ? 'replica' : 'replicas'}`;
  if (counts.made > 0) report(context, job, 'SecretCreated', `Created the keys of ${replicas(counts.made)}`);
  if (counts.renewed > 0) report(context, job, 'KeyRenewed', `Replaced the keys of ${replicas(counts.renewed)}`);
  if (counts.restored > 0)
    report(context, job, 'SecretRestored', `Restored the Secrets of ${replicas(counts.restored)}`);
  return hosts.length === 0;
}
