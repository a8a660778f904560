{{- /* No caBundle here: jobssh or cert-manager sets it, so an upgrade neither blanks it nor conflicts over it. */}}
{{- define "jobssh.webhook" -}}
{{- $root := index . 0 -}}
clientConfig:
  service:
    name: {{ include "jobssh.name" $root }}
    namespace: {{ $root.Release.Namespace }}
    path: /{{ index . 1 }}
    port: 443
admissionReviewVersions: [v1]
failurePolicy: {{ $root.Values.webhook.failurePolicy }}
timeoutSeconds: {{ $root.Values.webhook.timeoutSeconds }}
# Other webhooks may add fsGroup or containers after the first call.
reinvocationPolicy: IfNeeded
{{- with $root.Values.namespaces }}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
{{- end }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "jobssh.name" . }}
  labels:
    {{- include "jobssh.labels" . | nindent 4 }}
  {{- if .Values.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "jobssh.name" . }}
  {{- end }}
webhooks:
  - name: jobs.jobssh.dev
    {{- include "jobssh.webhook" (list . "jobs") | nindent 4 }}
    sideEffects: None
    rules:
      {{- range include "jobssh.kinds" . | fromJsonArray }}
      - apiGroups: [{{ .group }}]
        apiVersions: [{{ .version }}]
        resources: [{{ .plural }}]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      {{- end }}
    matchConditions:
      - name: annotated
        expression: >-
          (has(object.metadata.annotations) && object.metadata.annotations.exists(name, name.startsWith('jobssh.dev/')))
          || (oldObject != null && has(oldObject.metadata.annotations) && 'jobssh.dev/enabled' in oldObject.metadata.annotations)
      # An outage must not hold up the removal of a finalizer.
      - name: not-being-deleted
        expression: "!has(object.metadata.deletionTimestamp)"
  - name: pods.jobssh.dev
    {{- include "jobssh.webhook" (list . "pods") | nindent 4 }}
    sideEffects: NoneOnDryRun
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    objectSelector:
      matchExpressions:
        - key: jobssh.dev/job-kind
          operator: In
          values:
            {{- range include "jobssh.kinds" . | fromJsonArray }}
            - {{ .id }}
            {{- end }}
