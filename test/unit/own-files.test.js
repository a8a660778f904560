import { isOwnFile, variablesSecret } from '../../src/plan/secrets.js';
import { LAUNCHER_NAMES } from '../../src/ssh/launchers.js';
import { indexedJob } from '../support/jobs.js';
import { jobOf } from '../support/planner.js';

// An entry that jobssh took for someone else's would be written again at every reconcile.
test.each(LAUNCHER_NAMES)("every variable of %s counts as jobssh's own entry", (launcher) => {
  const resources = { limits: { cpu: '2', memory: '1Gi' } };
  const container = { resources, envFrom: [{ configMapRef: { name: 'mine' } }] };
  const job = jobOf(indexedJob('a', { launcher, port: '2222' }, { pod: { hostNetwork: true, container } }));
  expect(Object.keys(variablesSecret(job, job.uid).files).filter((name) => !isOwnFile(name))).toEqual([]);
});
