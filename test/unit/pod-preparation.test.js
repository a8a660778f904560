import { IMAGE, SERVE, statefulSet, template } from '../support/jobs.js';
import { changedPod, jobOf } from '../support/planner.js';

test.each([
  ['/home/app', 2],
  ['/home', 2],
  ['/data', 1],
])(
  'a volume at %s in one of two like containers takes %d init containers, so that no home hides it',
  (mountPath, count) => {
    const containers = [
      { name: 'a', image: IMAGE, command: SERVE },
      { name: 'b', image: IMAGE, command: SERVE, volumeMounts: [{ name: 'mine', mountPath }] },
    ];
    const job = jobOf(statefulSet('a', { 'ssh-dir': '/home/app/.ssh' }, { pod: { containers } }));
    expect(changedPod(job, template({ containers })).spec.initContainers).toHaveLength(count);
  },
);
