// A pod mounts the job's Secret by name, so that name must not get other keys while earlier pods live.
import { jobKey, type Job } from '../jobs/job.js';
import { Refusal } from '../jobs/refusal.js';
import { keySettingsOf } from '../plan/keys.js';
import { restartCommand, secretNameOf } from '../plan/owned.js';
import { HOST_KEY } from '../ssh/paths.js';
import type { CachedObject } from './cached-object.js';
import type { Context } from './context.js';
import { LIVE, podNames } from './pods.js';

/** Whether the job carries on with this object: it owns it, or succeeds the job that it was orphaned or backed up from. */
export function continuesWith(job: Job, object: CachedObject): boolean {
  if (object.owner !== jobKey(job)) return false;
  if (object.ownerUid !== undefined) return object.ownerUid === job.uid;
  return object.id === job.uid || object.restored || job.kind.longLived === true;
}

export function hasOtherKeySettings(job: Job, { keySettings }: CachedObject): boolean {
  return keySettings !== undefined && keySettings !== keySettingsOf(job);
}

/** Why the job must wait, if the pods of an earlier job of its name were orphaned. `main` holds its Secret's name. */
export async function orphansInTheWay(
  context: Context,
  job: Job,
  main: CachedObject | undefined,
): Promise<Refusal | undefined> {
  const orphans = (main ? [main] : leftWithoutSecret(context, job)).filter(
    (each) => each.ownerUid === undefined && !continuesWith(job, each),
  );
  for (const id of new Set(orphans.map((each) => each.id))) {
    if (!(await hasLivePods(context, job, id))) continue;
    return new Refusal(
      `orphaned pods of an earlier ${job.kind.kind} of this name mount the Secret ${secretNameOf(job)}, so this one gets no keys and no pods until they have ended`,
      `delete them (${restartCommand(job, id)}), or create this job with another jobssh.dev/secret-name`,
    );
  }
  return undefined;
}

/** Throws a Refusal if the job asks for other keys than those which its pods from before still use. */
export async function checkKeySettings(context: Context, job: Job, main: CachedObject | undefined): Promise<void> {
  if (!main || !continuesWith(job, main) || !hasOtherKeySettings(job, main)) return;
  if (!(await hasLivePods(context, job, main.id))) return;
  throw new Refusal(
    `the Secret ${main.name} has keys for other settings (${main.keySettings}), and pods from before still use them`,
    `keep those settings, or try again when those pods have gone (${restartCommand(job, main.id)})`,
  );
}

/** If someone has deleted an orphaned Secret, what else was orphaned with it still names its pods. */
function leftWithoutSecret({ store }: Context, job: Job): CachedObject[] {
  const objects = store.ownedBy(job);
  const withSecret = new Set(
    objects.filter(({ keys, recognised }) => recognised && keys?.[HOST_KEY]).map(({ id }) => id),
  );
  return objects.filter(({ id }) => !withSecret.has(id));
}

async function hasLivePods(context: Context, { namespace }: Job, id: string): Promise<boolean> {
  return (await podNames(context, namespace, id, LIVE, 1)).length > 0;
}
