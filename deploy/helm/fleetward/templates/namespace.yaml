{{- /*
Wherever the release is, a home and a member keep the hub's state in fleetward-system, and the hub's
Roles there need it to exist. Helm would refuse to take over one that someone else has made.
*/}}
{{- $name := "fleetward-system" }}
{{- if and (ne .Release.Namespace $name) (or (include "fleetward.hasRollouts" .) .Values.clusters.inCluster) }}
{{- $live := lookup "v1" "Namespace" "" $name }}
{{- $owner := dig "metadata" "annotations" dict $live }}
{{- $isOurs := and (eq (get $owner "meta.helm.sh/release-name") .Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") .Release.Namespace) }}
{{- if or (not $live) $isOurs }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name }}
  {{- /* Rollouts and their history would go with it. */}}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}
{{- end }}
