{{- range $part := list "hub" "worker" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fleetward.metadata" (list $ $part) | nindent 2 }}
  {{- with (get $.Values $part).serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}

{{- $hub := list "hub" }}

{{- /* RBAC cannot limit `create` to a name. */}}
{{- $lease := print "fleetward-hub-" (.Values.fleet | lower | replace "_" "-" | replace "." "-") }}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- $rules := list
  (merge (dict "verbs" (list "create")) $leases)
  (merge (dict "verbs" (list "get" "patch") "resourceNames" (list $lease)) $leases) }}
{{- include "fleetward.grant" (dict "root" $ "purpose" "election" "parts" $hub "namespace" .Release.Namespace "rules" $rules) }}

{{- if .Values.tokenReview.enabled }}
{{- $rules := list (dict "apiGroups" (list "authentication.k8s.io") "resources" (list "tokenreviews") "verbs" (list "create")) }}
{{- include "fleetward.grant" (dict "root" $ "purpose" "token-review" "parts" (list "hub" "worker") "rules" $rules) }}
{{- end }}

{{- $namespaces := .Values.clusters.discovery.namespaces }}
{{- range has "*" $namespaces | ternary (list "") $namespaces }}
{{- $rules := list
  (dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "list" "watch"))
  (dict "apiGroups" (list "cluster.x-k8s.io") "resources" (list "clusters") "verbs" (list "list" "watch")) }}
{{- include "fleetward.grant" (dict "root" $ "purpose" "discovery" "parts" $hub "namespace" . "rules" $rules) }}
{{- end }}

{{- /* In its own cluster, the hub gets the roles that it has in any member. */}}
{{- if .Values.clusters.inCluster }}
{{- include "fleetward.grantFile" (dict "root" $ "purpose" "member" "file" "files/hub-access.yaml") }}
{{- end }}

{{- if include "fleetward.hasRollouts" . }}
{{- include "fleetward.grantFile" (dict "root" $ "purpose" "home" "file" "files/home-access.yaml") }}
{{- end }}
