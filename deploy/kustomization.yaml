apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - jobssh.yaml
images:
  # Change newName and newTag to where you pushed the image.
  - name: jobssh
    newName: jobssh
    newTag: dev
