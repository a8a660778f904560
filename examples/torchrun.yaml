# torchrun on two pods with two GPUs each. each starts it in every pod, and sh fills in that pod's variables.
apiVersion: batch/v1
kind: Job
metadata:
  name: torchrun
  annotations:
    jobssh.dev/enabled: 'true'
    jobssh.dev/toolkit: 'true'
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  podReplacementPolicy: Failed # a new pod starts only when the old one has ended
  # An eviction or a preemption then costs none of the Job's retries.
  podFailurePolicy:
    rules:
      - { action: Ignore, onPodConditions: [{ type: DisruptionTarget }] }
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: registry.example.com/train:1 # your image
          workingDir: /workspace
          command:
            - /etc/jobssh/run
            - /etc/jobssh/each
            - --fail-fast
            - sh
            - -c
            - exec torchrun --nnodes $JOBSSH_COUNT --node-rank $JOBSSH_INDEX --master-addr $JOBSSH_FIRST --nproc-per-node 2 train.py
          resources:
            limits:
              nvidia.com/gpu: 2
          volumeMounts:
            - { name: shm, mountPath: /dev/shm }
      volumes:
        - { name: shm, emptyDir: { medium: Memory, sizeLimit: 64Gi } }
