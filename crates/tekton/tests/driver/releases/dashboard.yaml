# A small stand-in for a release. Tests put a version in place of the word in capitals.
apiVersion: apps/v1
kind: Deployment
metadata: { name: tekton-dashboard, namespace: tekton-pipelines }
spec:
  replicas: 1
  selector: { matchLabels: { app.kubernetes.io/name: tekton-dashboard } }
  template:
    metadata: { labels: { app.kubernetes.io/name: tekton-dashboard } }
    spec:
      containers:
        - name: dashboard
          image: images.test/tekton/dashboard:vVERSION
          args: [--external-logs=, --pipelines-namespace=tekton-pipelines, --read-only=READ_ONLY]
