image:
  repository: jobssh
  # Empty means the chart's appVersion.
  tag: ''
  # sha256:...; takes the place of the tag.
  digest: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Every replica answers admissions; one of them reconciles.
replicaCount: 2
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# The job kinds to serve. RBAC and the webhook's rules follow. A kind whose CRD is not installed is waited for.
kinds:
  job: true
  vcjob: true
  statefulset: true
  jobset: true
  leaderworkerset: true
  pytorchjob: true
  tfjob: true
  xgboostjob: true
  paddlejob: true
  jaxjob: true
  mpijob: true

# Serve only these namespaces, which must exist, with a Role in each and no cluster-wide access to Secrets.
namespaces: []

# Defaults for the annotations, without their prefix, such as "key-type: ecdsa". A job keeps those that it started with.
defaults: {}

toolkit:
  # Pods with the toolkit or the agent copy it from the jobssh image, which they pull with their own imagePullSecrets.
  # This names another copy of that image for them, with its tag or digest. Empty means the image above.
  image: ''
  # The imagePullPolicy of the container that copies it, as Always where a policy demands that. Empty means that above.
  pullPolicy: ''

# Let jobs ask for a NetworkPolicy with jobssh.dev/network-policy. Policies add up, so with this an author can open
# traffic between a job's own pods, and to DNS, in a namespace that you have closed.
jobNetworkPolicies: false

# A failed pod's status gives the cause. With this, it also shows the end of the log to whoever may get pods: containers
# that use run, and jobssh's init containers, get terminationMessagePolicy: FallbackToLogsOnError.
terminationMessages: false

# Refuse Ed25519 keys, which FIPS 140-2 modules do not offer.
fips: false

# Empty means the domain in the controller's own /etc/resolv.conf.
clusterDomain: ''
# CIDR ranges in which an address counts as a job's peer. Empty means all private ranges.
podNetworks: []

# How many RSA keys the leader makes ahead, for bursts of jobs.
keyPoolSize: 256
logLevel: info

webhook:
  # A private GKE cluster's firewall lets the control plane reach 443 and 10250 only; use 10250 there.
  port: 9443
  # For EKS with an overlay network, whose control plane cannot reach pod addresses. Pod Security forbids it.
  hostNetwork: false
  # With Fail, annotated jobs and their pods are refused while jobssh is down. With Ignore they start without keys.
  # Either way, a new job in an adopted namespace then keeps its operator's keys.
  failurePolicy: Fail
  timeoutSeconds: 15
  # The namespaces whose jobs and pods reach the webhooks. Jobs elsewhere get no keys. To serve kube-system too, set
  # matchExpressions to [].
  namespaceSelector:
    matchExpressions:
      - { key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system] }
  # The least version of TLS: 1.2 or 1.3.
  tlsMinVersion: '1.2'
  # Of the certificate that jobssh issues itself. It is renewed at half of this.
  certificateLifetime: 365d

certManager:
  # Have cert-manager issue the webhook's certificate and set the caBundle.
  enabled: false
  # Empty means a self-signed CA that the chart sets up.
  issuerRef: {}

admissionPolicy:
  # Keep jobssh's service account from writing anything but its own objects.
  enabled: true
  # Warn at kubectl apply about annotations that can have no effect, and about a job that its namespace did not adopt.
  warnings: true

metrics:
  # Also serves the health and readiness probes.
  port: 8080
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}

# See docs/performance.md. There is no CPU limit, so that a burst of RSA keys can use idle cores.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 384Mi

podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# More variables for the controller, as in a container's env.
env: []

priorityClassName: ''
nodeSelector: {}
tolerations: []
affinity: {}
# Empty means: spread over nodes and zones where that is possible.
topologySpreadConstraints: []

nameOverride: ''
fullnameOverride: ''
commonLabels: {}
podLabels: {}
podAnnotations: {}
deploymentAnnotations: {}
