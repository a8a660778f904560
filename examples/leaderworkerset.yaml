# Two groups of two pods. Each pod's hostfile lists its own group, leader first.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: infer
  annotations:
    jobssh.dev/enabled: 'true'
    jobssh.dev/launcher: openmpi
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 2
    leaderTemplate:
      spec:
        containers:
          - name: mpi
            image: test.local/mpi:1
            command: [sh, -c, 'mpirun python3 -m mpi4py.bench helloworld && exec /etc/jobssh/serve']
    workerTemplate:
      spec:
        containers:
          - name: mpi
            image: test.local/mpi:1
            command: [/etc/jobssh/serve]
