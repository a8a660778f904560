# The same under Pod Security "restricted": a uid that the image does not know, a read-only root, no capabilities.
apiVersion: batch/v1
kind: Job
metadata:
  name: restricted
  annotations:
    jobssh.dev/enabled: 'true'
    jobssh.dev/launcher: openmpi
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  podReplacementPolicy: Failed # a new pod starts only when the old one has ended
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 54321
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: mpi
          image: test.local/mpi:1
          command: [/etc/jobssh/run, mpirun, python3, -m, mpi4py.bench, ringtest, -n, '1024', -l, '100']
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # Open MPI needs somewhere to write; jobssh does not.
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: { sizeLimit: 1Gi } }
