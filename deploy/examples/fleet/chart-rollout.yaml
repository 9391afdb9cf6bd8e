# The chart in ../charts/board for every cluster: first in staging, and then in the others.
apiVersion: fleetward.io/v1alpha1
kind: FleetRollout
metadata:
  name: board
  namespace: fleetward-system
spec:
  clusters: "*"
  values:
    repository: https://charts.example.com
    version: 1.0.0
  resources:
    - apiVersion: fleetward.io/v1alpha1
      kind: ChartRelease
      metadata: { name: board }
      spec:
        chart: { repository: "${values.repository}", name: board, version: "${values.version}" }
        targetNamespace: board
        values: { greeting: "Hello from ${cluster.name}" }
  waves:
    - { name: staging, clusters: env=staging }
  # Short, so that the demo's rollback comes soon. The default is 10m.
  timeout: 30s
