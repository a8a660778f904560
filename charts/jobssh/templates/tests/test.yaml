{{- /* Only a cluster names its kinds. helm template has none, and its tests would be applied before jobssh is up. */ -}}
{{- if .Capabilities.APIVersions.Has "v1/Pod" -}}
{{- $name := include "jobssh.name" . -}}
# helm test --logs looks for a pod under each test's name, so this one shares the Job's and is not deleted.
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}-test
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "jobssh.podSettings" . | nindent 2 }}
  containers:
    - name: test
      {{- include "jobssh.containerSettings" . | nindent 6 }}
      command:
        - node
        - -e
        - >-
          fetch('http://{{ $name }}.{{ .Release.Namespace }}.svc:8080/readyz')
          .then(async (answer) => { console.log(await answer.text()); process.exit(answer.ok ? 0 : 1) })
{{- if .Values.kinds.job }}
---
# Passes only if both webhooks and the controller did their part: the pod reads its key and resolves its own name.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-test
  namespace: {{ first .Values.namespaces | default (eq .Release.Namespace "kube-system" | ternary "default" .Release.Namespace) | quote }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    jobssh.dev/enabled: "true"
spec:
  completionMode: Indexed
  completions: 1
  backoffLimit: 0
  activeDeadlineSeconds: 120
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      {{- include "jobssh.podSettings" . | nindent 6 }}
      containers:
        - name: test
          {{- include "jobssh.containerSettings" . | nindent 10 }}
          command:
            - sh
            - -ec
            - |
              grep -q "PRIVATE KEY" /etc/jobssh-keys/id_*
              until getent hosts {{ $name }}-test-0.{{ $name }}-test-ssh; do sleep 1; done
{{- end }}
{{- end }}
