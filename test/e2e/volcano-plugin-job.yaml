# A job as people write it for Volcano's ssh plugin: it starts sshd itself and reads the svc plugin's host file.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: old
spec:
  plugins:
    ssh: ['--ssh-port=2222']
    svc: []
  tasks:
    - name: mpimaster
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: test.local/mpi:1
              command:
                - sh
                - -c
                - mpirun --allow-run-as-root -H "$(paste -sd, /etc/volcano/mpiworker.host)" python3 -m mpi4py.bench helloworld
    - name: mpiworker
      replicas: 2
      template:
        spec:
          containers:
            - name: main
              image: test.local/mpi:1
              command: [sh, -c, 'mkdir -p /var/run/sshd && /usr/sbin/sshd -D -p 2222']
