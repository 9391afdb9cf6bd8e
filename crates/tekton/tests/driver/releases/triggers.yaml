# A small stand-in for a release. Tests put a version in place of the word in capitals.
{ apiVersion: v1, kind: ConfigMap, metadata: { name: feature-flags-triggers, namespace: tekton-pipelines } }
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: config-defaults-triggers, namespace: tekton-pipelines } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: tekton-triggers-controller, namespace: tekton-pipelines }
spec:
  replicas: 1
  selector: { matchLabels: { app.kubernetes.io/name: tekton-triggers-controller } }
  template:
    metadata: { labels: { app.kubernetes.io/name: tekton-triggers-controller } }
    spec:
      containers:
        - name: controller
          image: images.test/tekton/controller:vVERSION
