# Pods that live for months: each has a key of its own, and each key is good for a day.
# Try: kubectl exec pool-0 -- mpirun python3 -m mpi4py.bench helloworld
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pool
  annotations:
    jobssh.dev/enabled: 'true'
    jobssh.dev/launcher: openmpi
    jobssh.dev/key-scope: replica
    jobssh.dev/key-lifetime: 24h
spec:
  replicas: 2
  serviceName: pool
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: pool }
  template:
    metadata:
      labels: { app: pool }
    spec:
      containers:
        - name: mpi
          image: test.local/mpi:1
          command: [/etc/jobssh/serve]
---
# Without a serviceName, jobssh makes such a Service itself.
apiVersion: v1
kind: Service
metadata:
  name: pool
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: pool }
