# Open MPI across three pods of an Indexed Job, as root. Pod 0 runs mpirun; the others run sshd.
apiVersion: batch/v1
kind: Job
metadata:
  name: ring
  annotations:
    jobssh.dev/enabled: 'true'
    jobssh.dev/launcher: openmpi
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 0
  # The job is done when pod 0 is, and the workers are then stopped (Kubernetes 1.31 and later).
  successPolicy:
    rules:
      - succeededIndexes: '0'
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: mpi
          image: test.local/mpi:1 # any image with OpenSSH and your MPI program
          command:
            - sh
            - -c
            - |
              [ "$JOB_COMPLETION_INDEX" = 0 ] || exec /etc/jobssh/serve
              mpirun python3 -m mpi4py.bench ringtest -n 1024 -l 100
