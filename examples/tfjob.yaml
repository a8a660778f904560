# The chief runs rank 0 itself and starts rank 1 on the worker.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: tf
  annotations:
    jobssh.dev/enabled: 'true'
    jobssh.dev/launcher: openmpi
spec:
  runPolicy:
    cleanPodPolicy: Running # or the workers stay after a failure, waiting for a retry
  tfReplicaSpecs:
    Chief:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: test.local/mpi:1
              command: [/etc/jobssh/run, mpirun, python3, -m, mpi4py.bench, helloworld]
    Worker:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: test.local/mpi:1
              command: [/etc/jobssh/run, mpirun, python3, -m, mpi4py.bench, helloworld]
