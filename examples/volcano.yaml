# A launcher and two workers. The hostfile leaves out a task named launcher or mpimaster.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: vc
  annotations:
    jobssh.dev/enabled: 'true'
    jobssh.dev/launcher: openmpi
spec:
  schedulerName: volcano
  minAvailable: 3
  tasks:
    - name: launcher
      replicas: 1
      policies:
        - { event: TaskCompleted, action: CompleteJob }
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: mpi
              image: test.local/mpi:1
              command: [mpirun, python3, -m, mpi4py.bench, helloworld]
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: mpi
              image: test.local/mpi:1
              command: [/etc/jobssh/serve]
