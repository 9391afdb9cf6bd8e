apiVersion: v2
name: fleetward
description: One Kubernetes controller for a whole fleet of clusters
type: application
# scripts/manifests.sh copies these two from Cargo.toml.
version: 0.1.0
appVersion: 0.1.0
# For the disruption budgets' unhealthyPodEvictionPolicy.
kubeVersion: ">=1.27.0-0"
keywords: [multi-cluster, operator, rollout, jaeger, kudo, tekton]
