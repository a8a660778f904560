apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - jobssh.yaml
images:
  # Change newName and newTag to where you pushed the image.
  - name: jobssh
    newName: jobssh
    newTag: dev
# Jobs' pods copy the toolkit and the agent from the same image. An overlay that sets another must set this flag too.
replacements:
  - source:
      kind: Deployment
      fieldPath: spec.template.spec.containers.[name=jobssh].image
    targets:
      - select:
          kind: Deployment
        fieldPaths:
          - spec.template.spec.containers.[name=jobssh].args.[=--toolkit-image=jobssh:dev]
        options:
          delimiter: '='
          index: 1
