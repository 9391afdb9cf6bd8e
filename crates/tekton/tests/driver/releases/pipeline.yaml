# A small stand-in for a release. Tests put a version in place of the word in capitals.
{ apiVersion: v1, kind: Namespace, metadata: { name: tekton-pipelines } }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: widgets.example.test }
spec:
  group: example.test
  scope: Namespaced
  names: { kind: Widget, plural: widgets }
  versions:
    - { name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: { service: { name: tekton-pipelines-webhook, namespace: tekton-pipelines } }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: tekton-pipelines-controller }
rules:
  - { apiGroups: [""], resources: [namespaces/finalizers], resourceNames: [tekton-pipelines], verbs: [update] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [tekton-pipelines], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: tekton-pipelines-controller }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tekton-pipelines-controller }
subjects:
  - { kind: ServiceAccount, name: tekton-pipelines-controller, namespace: tekton-pipelines }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: builders }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: { name: validation.webhook.pipeline.tekton.dev }
webhooks:
  - name: validation.webhook.pipeline.tekton.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: { service: { name: tekton-pipelines-webhook, namespace: tekton-pipelines } }
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: feature-flags, namespace: tekton-pipelines }, data: { enable-api-fields: stable, released: kept } }
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: config-logging, namespace: tekton-pipelines }, data: { of: pipelines } }
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: config-defaults, namespace: tekton-pipelines } }
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: config-tracing, namespace: tekton-pipelines } }
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: config-leader-election-controller, namespace: tekton-pipelines } }
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: only-in-VERSION, namespace: tekton-pipelines } }
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: hubresolver-config, namespace: tekton-pipelines-resolvers } }
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: config-tracing, namespace: tekton-pipelines-resolvers } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: tekton-pipelines-controller, namespace: tekton-pipelines }
spec:
  replicas: 1
  selector: { matchLabels: { app.kubernetes.io/name: tekton-pipelines-controller } }
  template:
    metadata: { labels: { app.kubernetes.io/name: tekton-pipelines-controller, app: tekton-pipelines-controller } }
    spec:
      containers:
        - name: tekton-pipelines-controller
          image: images.test/tekton/tekton-pipelines-controller:vVERSION
          args: [-entrypoint-image, "images.test/tekton/entrypoint:vVERSION"]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: tekton-pipelines-remote-resolvers, namespace: tekton-pipelines-resolvers }
spec:
  replicas: 1
  selector: { matchLabels: { app.kubernetes.io/name: tekton-pipelines-remote-resolvers } }
  template:
    metadata: { labels: { app.kubernetes.io/name: tekton-pipelines-remote-resolvers } }
    spec:
      containers:
        - name: controller
          image: images.test/tekton/controller:vVERSION
