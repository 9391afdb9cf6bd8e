# One Jaeger for every cluster: first in staging, and in production once someone approves.
apiVersion: fleetward.io/v1alpha1
kind: FleetRollout
metadata:
  name: tracing
  namespace: fleetward-system
spec:
  clusters: env in (staging, prod)
  values:
    options: { log-level: info }
    traces: 10000
  overrides:
    - clusters: env=prod
      values: { traces: 100000 }
  resources:
    - apiVersion: v1
      kind: Namespace
      metadata: { name: tracing }
    - apiVersion: jaegertracing.io/v1
      kind: Jaeger
      metadata: { name: traces, namespace: tracing }
      spec:
        labels: { cluster: "${cluster.name}" }
        allInOne: { options: "${values.options}" }
        storage: { options: { memory.max-traces: "${values.traces}" } }
  waves:
    - { name: staging, clusters: env=staging, soak: 3s }
    - { name: prod, approval: true }
  # Short, so that the demo's rollback comes soon. The default is 10m.
  timeout: 20s
