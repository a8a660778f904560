# Two groups of two pods. Each pod's hostfile lists its own group, leader first.
# These pods are restarted when they end, so the command is one that stays, as a model server does.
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
    workerTemplate:
      spec:
        containers:
          - name: mpi
            image: test.local/mpi:1
            command: [/etc/jobssh/run, sh, -c, 'mpirun python3 -m mpi4py.bench helloworld && exec sleep infinity']
