{{- define "jobssh.guardRules" -}}
{{- $isSecret := "request.resource.resource == 'secrets'" -}}
{{- $isCertificate := printf "(%s && request.namespace == '%s' && request.name == '%s-webhook-tls')" $isSecret .Release.Namespace (include "jobssh.name" .) -}}
{{- $isScripts := printf "(%s && %%[1]s.metadata.name == 'jobssh-scripts-' + %%[1]s.metadata.?labels[?'jobssh.dev/scripts'].orValue('?'))" $isSecret -}}
- message: jobssh may change or delete only what it made
  expression: >-
    oldObject == null || {{ $isCertificate }}
    || (has(oldObject.metadata.labels) && 'jobssh.dev/job-id' in oldObject.metadata.labels)
    || {{ printf $isScripts "oldObject" }}
- message: jobssh may write only objects that carry its labels and belong to a job
  expression: >-
    object == null || {{ $isCertificate }}
    || (has(object.metadata.labels) && 'jobssh.dev/job-id' in object.metadata.labels
    && object.metadata.labels[?'app.kubernetes.io/managed-by'].orValue('') == 'jobssh'
    && has(object.metadata.ownerReferences))
    || ({{ printf $isScripts "object" }} && dyn(object).?immutable.orValue(false)
    && object.metadata.labels[?'app.kubernetes.io/managed-by'].orValue('') == 'jobssh')
- message: jobssh may write only Opaque Secrets, never a service account's token
  expression: >-
    object == null || !({{ $isSecret }})
    || (dyn(object).type == 'Opaque'
    && !(has(object.metadata.annotations) && 'kubernetes.io/service-account.name' in object.metadata.annotations))
- message: jobssh may write only headless Services that select one job's pods
  expression: >-
    object == null || request.resource.resource != 'services'
    || (dyn(object).spec.type == 'ClusterIP' && dyn(object).spec.?clusterIP.orValue('') == 'None'
    && !has(dyn(object).spec.externalIPs)
    && has(dyn(object).spec.selector) && 'jobssh.dev/job-id' in dyn(object).spec.selector)
{{- if .Values.jobNetworkPolicies }}
- message: jobssh may write only NetworkPolicies that connect one job's pods with each other and with DNS
  expression: >-
    object == null || request.resource.resource != 'networkpolicies'
    || (!has(dyn(object).spec.podSelector.matchExpressions)
    && dyn(object).spec.podSelector.?matchLabels.orValue({}) == {'jobssh.dev/job-id': object.metadata.?labels[?'jobssh.dev/job-id'].orValue('')}
    && dyn(object).spec.?ingress.orValue([]).all(rule,
    has(rule.from) && rule.from.all(peer, {{ include "jobssh.isOwnPeer" . }}))
    && dyn(object).spec.?egress.orValue([]).all(rule,
    (has(rule.to) && rule.to.all(peer, {{ include "jobssh.isOwnPeer" . }}))
    || (has(rule.ports) && rule.ports.all(port, has(port.port) && port.port == 53 && !has(port.endPort)))))
{{- end }}
{{- end -}}
{{- define "jobssh.isOwnPeer" -}}
!has(peer.namespaceSelector) && has(peer.podSelector) && peer.podSelector == dyn(object).spec.podSelector
{{- end -}}
{{- if .Values.admissionPolicy.enabled -}}
{{- $name := include "jobssh.name" . -}}
{{- $rules := include "jobssh.guardRules" . | fromYamlArray -}}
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
      {{- if .Values.jobNetworkPolicies }}
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        resources: [networkpolicies]
        operations: [CREATE, UPDATE, DELETE]
      {{- end }}
  # A write that keeps every rule stops here: the API server would copy its object three more times for the validations.
  matchConditions:
    - name: jobssh-breaks-a-rule
      expression: |-
        request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}' && !(true
          {{- range $rules }}
          && ({{ .expression }})
          {{- end }})
  validations:
    {{- range $rules }}
    - message: {{ .message }}
      reason: Forbidden
      expression: >-
        {{ .expression }}
    {{- end }}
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
          dyn(w.failurePolicy), dyn(w.?matchConditions), dyn(w.clientConfig.?service), dyn(w.clientConfig.?url),
          dyn(w.timeoutSeconds), dyn(w.reinvocationPolicy), dyn(w.sideEffects), dyn(w.matchPolicy),
          dyn(w.admissionReviewVersions)])
        + [[dyn({{ $source }}.metadata.?labels), dyn({{ $source }}.metadata.?annotations),
          dyn({{ $source }}.metadata.?ownerReferences), dyn({{ $source }}.metadata.?finalizers)]]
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
