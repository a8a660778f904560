# DeepSpeed on two pods with two GPUs each. It finds its hostfile at /job/hostfile, with a slot for each GPU.
# The toolkit brings OpenSSH and pdsh, so the image needs only DeepSpeed and train.py.
apiVersion: batch/v1
kind: Job
metadata:
  name: deepspeed
  annotations:
    jobssh.dev/enabled: 'true'
    jobssh.dev/toolkit: 'true'
    jobssh.dev/launcher: deepspeed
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
          command: [/etc/jobssh/run, deepspeed, train.py]
          resources:
            limits:
              nvidia.com/gpu: 2
          volumeMounts:
            - { name: shm, mountPath: /dev/shm }
      volumes:
        - { name: shm, emptyDir: { medium: Memory, sizeLimit: 64Gi } }
