# One key serves both replicated jobs. The JobSet is done when the launcher is.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: set
  annotations:
    jobssh.dev/enabled: 'true'
    jobssh.dev/launcher: openmpi
spec:
  successPolicy:
    operator: All
    targetReplicatedJobs: [launcher]
  replicatedJobs:
    - name: launcher
      template:
        spec:
          completions: 1
          parallelism: 1
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: mpi
                  image: test.local/mpi:1
                  command: [mpirun, python3, -m, mpi4py.bench, helloworld]
    - name: worker
      template:
        spec:
          completions: 2
          parallelism: 2
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: mpi
                  image: test.local/mpi:1
                  command: [/etc/jobssh/serve]
