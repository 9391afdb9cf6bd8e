# Tekton Pipelines, Triggers, Chains and Results, with a nightly pruning of old runs.
apiVersion: operator.tekton.dev/v1alpha1
kind: TektonConfig
metadata:
  name: config
spec:
  profile: basic
  targetNamespace: tekton-pipelines
  pipeline:
    default-timeout-minutes: 30
  chain:
    generateSigningSecret: true
  pruner:
    schedule: "0 3 * * *"
    keep: 50
