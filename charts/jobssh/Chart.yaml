apiVersion: v2
name: jobssh
description: One annotation gives a multi-pod Kubernetes job passwordless, host-verified SSH between its own pods.
type: application
version: 0.1.0
appVersion: 0.1.0
# Webhook matchConditions and ValidatingAdmissionPolicy are stable from 1.30.
kubeVersion: '>=1.30.0-0'
keywords: [ssh, mpi, hpc, batch]
annotations:
  artifacthub.io/license: Apache-2.0
