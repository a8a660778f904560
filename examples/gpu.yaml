# Two pods with two GPUs each. The hostfile gives each pod a slot for each GPU, so mpirun starts four ranks,
# and every rank gets the container's NCCL variables.
apiVersion: batch/v1
kind: Job
metadata:
  name: gpu
  annotations:
    jobssh.dev/enabled: 'true'
    jobssh.dev/launcher: openmpi
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  podReplacementPolicy: Failed # a new pod starts only when the old one has ended
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: test.local/mpi:1
          command:
            - /etc/jobssh/run
            - mpirun
            - --bind-to
            - none
            - sh
            - -c
            - echo "$(hostname) gpu=$OMPI_COMM_WORLD_LOCAL_RANK NCCL_DEBUG=$NCCL_DEBUG"
          env:
            - { name: NCCL_DEBUG, value: INFO }
          resources:
            limits:
              nvidia.com/gpu: 2
          volumeMounts:
            - { name: shm, mountPath: /dev/shm }
      volumes:
        - { name: shm, emptyDir: { medium: Memory, sizeLimit: 64Gi } }
