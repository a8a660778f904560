# A launcher and two workers. The hostfile leaves out a task named launcher or mpimaster.
# minAvailable and maxRetry are spelled out because Volcano refuses a second kubectl apply that leaves them out.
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
      minAvailable: 1
      maxRetry: 3
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: mpi
              image: test.local/mpi:1
              command: [/etc/jobssh/run, mpirun, python3, -m, mpi4py.bench, helloworld]
    - name: worker
      replicas: 2
      minAvailable: 2
      maxRetry: 3
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: mpi
              image: test.local/mpi:1
              command: [/etc/jobssh/run, mpirun, python3, -m, mpi4py.bench, helloworld]
