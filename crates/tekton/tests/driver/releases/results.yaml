# A small stand-in for a release. Tests put a version in place of the word in capitals.
{ apiVersion: v1, kind: ConfigMap, metadata: { name: tekton-results-api-config, namespace: tekton-pipelines }, data: { config: "DB_HOST=\nDB_PORT=5432\nLOGS_API=false" } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: tekton-results-api, namespace: tekton-pipelines }
spec:
  replicas: 1
  selector: { matchLabels: { app.kubernetes.io/name: tekton-results-api } }
  template:
    metadata: { labels: { app.kubernetes.io/name: tekton-results-api } }
    spec:
      containers:
        - name: api
          image: images.test/tekton/api:vVERSION
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: tekton-results-watcher, namespace: tekton-pipelines }
spec:
  replicas: 1
  selector: { matchLabels: { app.kubernetes.io/name: tekton-results-watcher } }
  template:
    metadata: { labels: { app.kubernetes.io/name: tekton-results-watcher } }
    spec:
      containers:
        - name: watcher
          image: images.test/tekton/watcher:vVERSION
          env: [{ name: TEKTON_RESULTS_API_SERVICE, value: "tekton-results-api-service.tekton-pipelines.svc:8080" }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: tekton-results-postgres, namespace: tekton-pipelines }
spec:
  replicas: 1
  selector: { matchLabels: { app.kubernetes.io/name: tekton-results-postgres, app.kubernetes.io/version: vVERSION } }
  template:
    metadata: { labels: { app.kubernetes.io/name: tekton-results-postgres, app.kubernetes.io/version: vVERSION } }
    spec:
      containers:
        - name: postgres
          image: images.test/tekton/postgres:vVERSION
