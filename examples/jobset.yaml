# One key serves both replicated jobs. The launcher runs mpirun, and the workers end with it.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: set
  annotations:
    jobssh.dev/enabled: 'true'
    jobssh.dev/launcher: openmpi
spec:
  replicatedJobs:
    - name: launcher
      template:
        spec:
          completionMode: Indexed
          completions: 1
          parallelism: 1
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
                  image: test.local/mpi:1
                  command: [/etc/jobssh/run, mpirun, python3, -m, mpi4py.bench, helloworld]
    - name: worker
      template:
        spec:
          completionMode: Indexed
          completions: 2
          parallelism: 2
          podReplacementPolicy: Failed
          podFailurePolicy:
            rules:
              - { action: Ignore, onPodConditions: [{ type: DisruptionTarget }] }
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: mpi
                  image: test.local/mpi:1
                  command: [/etc/jobssh/run, mpirun, python3, -m, mpi4py.bench, helloworld]
