# An ordinary MPIJob with two annotations. Its image needs no OpenSSH, and its pods can run as any user.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: hello
  annotations:
    jobssh.dev/enabled: 'true'
    jobssh.dev/toolkit: 'true'
spec:
  slotsPerWorker: 1
  runPolicy:
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: Never # with the default, OnFailure, a failed launcher's pod and log are deleted
      template:
        spec:
          containers:
            - name: mpi
              image: test.local/mpi:1 # any image with your MPI program
              command: [mpirun, --allow-run-as-root, python3, -m, mpi4py.bench, helloworld]
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: mpi
              image: test.local/mpi:1
