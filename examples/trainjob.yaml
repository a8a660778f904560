# An MPI runtime for Kubeflow Trainer that needs no prepared image: no OpenSSH, no sshd config and no account for its user.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: mpi
spec:
  mlPolicy:
    numNodes: 2
    mpi:
      numProcPerNode: 1
      mpiImplementation: OpenMPI
      sshAuthMountPath: /home/trainer/.ssh
      runLauncherAsNode: true
  template:
    metadata:
      annotations:
        jobssh.dev/enabled: 'true'
        jobssh.dev/toolkit: 'true'
        jobssh.dev/hostfile-tasks: launcher,node # as runLauncherAsNode says
    spec:
      successPolicy:
        operator: All
        targetReplicatedJobs: [launcher]
      replicatedJobs:
        - name: launcher
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              podReplacementPolicy: Failed
              template:
                spec:
                  securityContext: { runAsUser: 2000, fsGroup: 2000 }
                  containers:
                    - name: node
                      image: test.local/mpi:1 # any image with your MPI program
        - name: node
          template:
            spec:
              podReplacementPolicy: Failed
              template:
                spec:
                  securityContext: { runAsUser: 2000, fsGroup: 2000 }
                  containers:
                    - name: node
                      image: test.local/mpi:1
                      command: [/etc/jobssh/serve]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: train
spec:
  runtimeRef: { kind: TrainingRuntime, name: mpi }
  trainer:
    numNodes: 2
    command: [mpirun, python3, -m, mpi4py.bench, helloworld]
