# A small application, whose smoke test starts once the rest is healthy.
apiVersion: v1
kind: ConfigMap
metadata:
  name: board-extras
data:
  service.yaml: |
    apiVersion: v1
    kind: Service
    metadata: { name: board }
    spec:
      selector: { app: board }
      ports: [{ port: 80 }]
---
apiVersion: fleetward.io/v1alpha1
kind: ManifestSet
metadata:
  name: board
spec:
  sources:
    - configMap: board-extras
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: { name: board }
      spec:
        selector:
          matchLabels: { app: board }
        template:
          metadata:
            labels: { app: board }
          spec:
            containers:
              - { name: web, image: "nginx:1.27" }
    - apiVersion: batch/v1
      kind: Job
      metadata:
        name: board-smoke-test
        annotations: { fleetward.io/stage: "1" }
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - { name: test, image: "busybox:1.37", args: [wget, -q, -O-, "http://board"] }
  ignore:
    - { kind: Deployment, paths: ["/spec/template/spec/containers/*/image"] }
