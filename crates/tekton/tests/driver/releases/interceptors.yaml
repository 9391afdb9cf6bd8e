# A small stand-in for a release. Tests put a version in place of the word in capitals.
apiVersion: apps/v1
kind: Deployment
metadata: { name: tekton-triggers-core-interceptors, namespace: tekton-pipelines }
spec:
  replicas: 1
  selector: { matchLabels: { app.kubernetes.io/name: tekton-triggers-core-interceptors } }
  template:
    metadata: { labels: { app.kubernetes.io/name: tekton-triggers-core-interceptors } }
    spec:
      containers:
        - name: interceptors
          image: images.test/tekton/interceptors:vVERSION
