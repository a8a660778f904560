// The kubelet's race strikes only by chance, so these pods hold the status that it leaves.
import { faultOf } from '../../src/inspect/pod-fault.js';

const mountError = (volume, cause) =>
  'failed to create containerd task: unable to start container process: error during container init: ' +
  `error mounting "/var/lib/kubelet/pods/1/volume-subpaths/${volume}/main/10" to rootfs at "/root/.ssh/config": ${cause}`;

const failedWith = (message) => ({
  metadata: { namespace: 'n', name: 'a-1' },
  spec: { restartPolicy: 'Never', containers: [{ name: 'main' }] },
  status: {
    phase: 'Failed',
    containerStatuses: [{ name: 'main', state: { terminated: { reason: 'StartError', exitCode: 128, message } } }],
  },
});

test("a pod that lost one of the job's files as it started is told to retry", () => {
  expect(faultOf(failedWith(mountError('jobssh-files', 'no such file or directory')))).toEqual({
    cause: expect.stringContaining("the kubelet updated the job's files"),
    fix: expect.stringContaining('backoffLimit above 0'),
  });
});

test.each([
  ['theirs', 'no such file or directory'],
  ['jobssh-files', 'read-only file system'],
])('a mount of %s that fails with "%s" is not put down to that race', (volume, cause) => {
  expect(faultOf(failedWith(mountError(volume, cause))).cause).toBe('has failed (StartError: exit status 128)');
});
