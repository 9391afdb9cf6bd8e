# What `fleetward run` was given, in the namespace shop. The Jaeger `resting` was then paused.
apiVersion: v1
kind: Secret
metadata: { name: storage }
stringData: { ES_PASSWORD: sample }
---
apiVersion: jaegertracing.io/v1
kind: Jaeger
metadata: { name: traces }
spec:
  strategy: production
  storage:
    type: elasticsearch
    secretName: storage
    options: { es.server-urls: "http://search.test:9200", es.use-aliases: true }
---
apiVersion: jaegertracing.io/v1
kind: Jaeger
metadata: { name: resting }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  annotations: { sidecar.jaegertracing.io/inject: traces }
spec:
  selector: { matchLabels: { app: checkout } }
  template:
    metadata: { labels: { app: checkout } }
    spec: { containers: [{ name: main, image: checkout.test }] }
---
apiVersion: kudo.dev/v1beta1
kind: OperatorVersion
metadata: { name: database-1 }
spec:
  operator: { name: database }
  version: "1"
  templates:
    password: |
      apiVersion: v1
      kind: Secret
      metadata: { name: database }
      stringData: { password: "{{ randAlpha 12 }}" }
    claim: |
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: { name: database }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
    server: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: { name: database }
      spec:
        selector: { matchLabels: { app: database } }
        template:
          metadata: { labels: { app: database } }
          spec:
            volumes: [{ name: password, secret: { secretName: database } }]
            containers: [{ name: main, image: database.test }]
  tasks:
    - { name: all, kind: Apply, spec: { resources: [password, claim, server] } }
  plans:
    deploy: { phases: [{ name: all, steps: [{ name: all, tasks: [all] }] }] }
---
apiVersion: kudo.dev/v1beta1
kind: Instance
metadata: { name: database }
spec: { operatorVersion: { name: database-1 } }
---
apiVersion: operator.tekton.dev/v1alpha1
kind: TektonInstallerSet
metadata: { name: first }
spec:
  manifests:
    - { apiVersion: v1, kind: ConfigMap, metadata: { namespace: web, name: shared }, data: { a: b } }
    - apiVersion: apps/v1
      kind: Deployment
      metadata: { namespace: web, name: controller }
      spec:
        selector: { matchLabels: { app: controller } }
        template:
          metadata: { labels: { app: controller } }
          spec:
            containers:
              - name: main
                image: controller.test
                env: [{ name: Z, value: "1" }, { name: A, value: "2" }]
    - apiVersion: batch/v1
      kind: Job
      metadata: { namespace: web, name: migrate }
      spec: { template: { spec: { restartPolicy: Never, containers: [{ name: main, image: migrate.test }] } } }
---
apiVersion: operator.tekton.dev/v1alpha1
kind: TektonInstallerSet
metadata: { name: second }
spec:
  manifests:
    - { apiVersion: v1, kind: ConfigMap, metadata: { namespace: web, name: shared }, data: { a: b } }
