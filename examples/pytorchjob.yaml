# The master runs rank 0 itself and starts rank 1 on the worker.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: torch
  annotations:
    jobssh.dev/enabled: 'true'
    jobssh.dev/launcher: openmpi
spec:
  runPolicy:
    cleanPodPolicy: Running # or the workers stay after a failure, waiting for a retry
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: pytorch
              image: test.local/mpi:1
              command: [/etc/jobssh/run, mpirun, python3, -m, mpi4py.bench, helloworld]
    Worker:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: pytorch
              image: test.local/mpi:1
              command: [/etc/jobssh/run, mpirun, python3, -m, mpi4py.bench, helloworld]
