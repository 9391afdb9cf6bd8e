# A small stand-in for a release. Tests put a version in place of the word in capitals.
{ apiVersion: v1, kind: Secret, metadata: { name: signing-secrets, namespace: tekton-chains } }
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: config-logging, namespace: tekton-chains }, data: { of: chains } }
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: chains-config, namespace: tekton-chains } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: tekton-chains-controller, namespace: tekton-chains }
spec:
  replicas: 1
  selector: { matchLabels: { app.kubernetes.io/name: tekton-chains-controller } }
  template:
    metadata: { labels: { app.kubernetes.io/name: tekton-chains-controller } }
    spec:
      containers:
        - name: tekton-chains-controller
          image: images.test/tekton/tekton-chains-controller:vVERSION
