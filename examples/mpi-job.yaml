# Open MPI across three pods of an Indexed Job, as root. Every pod serves logins, pod 0 runs mpirun, and
# all three end with it.
apiVersion: batch/v1
kind: Job
metadata:
  name: ring
  annotations:
    jobssh.dev/enabled: 'true'
    jobssh.dev/toolkit: 'true' # brings OpenSSH if the image has none
    jobssh.dev/launcher: openmpi
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 0
  podReplacementPolicy: Failed # a new pod starts only when the old one has ended
  # An eviction or a preemption then costs none of the Job's retries.
  podFailurePolicy:
    rules:
      - { action: Ignore, onPodConditions: [{ type: DisruptionTarget }] }
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: mpi
          image: test.local/mpi:1 # any image with your MPI program
          command: [/etc/jobssh/run, mpirun, python3, -m, mpi4py.bench, ringtest, -n, '1024', -l, '100']
