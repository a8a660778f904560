{{- if .Values.admissionPolicy.enabled -}}
{{- $name := include "jobssh.name" . -}}
# RBAC cannot say "only its own Secrets". Without this, jobssh could mint a token for any service account.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-guard
  labels:
    {{- include "jobssh.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets, services]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: is-jobssh
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  variables:
    - name: isSecret
      expression: request.resource.resource == 'secrets'
    - name: isCertificate
      expression: >-
        variables.isSecret && request.namespace == '{{ .Release.Namespace }}'
        && request.name == '{{ $name }}-webhook-tls'
    - name: new
      expression: dyn(object)
  validations:
    - message: jobssh may change or delete only what it made
      reason: Forbidden
      expression: >-
        oldObject == null || variables.isCertificate
        || (has(oldObject.metadata.labels) && 'jobssh.dev/job-id' in oldObject.metadata.labels)
    - message: jobssh may write only objects that carry its labels and belong to a job
      reason: Forbidden
      expression: >-
        object == null || variables.isCertificate
        || (has(object.metadata.labels) && 'jobssh.dev/job-id' in object.metadata.labels
          && object.metadata.labels[?'app.kubernetes.io/managed-by'].orValue('') == 'jobssh'
          && has(object.metadata.ownerReferences))
    - message: jobssh may write only Opaque Secrets, never a service account's token
      reason: Forbidden
      expression: >-
        object == null || !variables.isSecret
        || (variables.new.type == 'Opaque'
          && !(has(object.metadata.annotations) && 'kubernetes.io/service-account.name' in object.metadata.annotations))
    - message: jobssh may write only headless Services that select one job's pods
      reason: Forbidden
      expression: >-
        object == null || variables.isSecret
        || (variables.new.spec.type == 'ClusterIP' && variables.new.spec.?clusterIP.orValue('') == 'None'
          && !has(variables.new.spec.externalIPs)
          && has(variables.new.spec.selector) && 'jobssh.dev/job-id' in variables.new.spec.selector)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-guard
  labels:
    {{- include "jobssh.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-guard
  validationActions: [Deny]
---
# jobssh must set its caBundle. It must not be able to widen its webhooks to every pod, or point them elsewhere.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-guard-webhooks
  labels:
    {{- include "jobssh.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations]
        operations: [UPDATE]
  matchConditions:
    - name: is-jobssh
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  variables:
    {{- range $variable, $source := dict "after" "object" "before" "oldObject" }}
    - name: {{ $variable }}
      expression: >-
        {{ $source }}.webhooks.map(w, [dyn(w.name), dyn(w.rules), dyn(w.objectSelector), dyn(w.namespaceSelector),
          dyn(w.failurePolicy), dyn(w.?matchConditions), dyn(w.clientConfig.?service), dyn(w.clientConfig.?url)])
    {{- end }}
  validations:
    - message: jobssh may change only the caBundle of its webhooks
      reason: Forbidden
      expression: variables.after == variables.before
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-guard-webhooks
  labels:
    {{- include "jobssh.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-guard-webhooks
  validationActions: [Deny]
{{- end }}
