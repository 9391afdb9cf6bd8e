{{- /* The tenants file, with the callers that the chart makes. */}}
{{- $callers := list }}

{{- if include "fleetward.hasAdminAccount" . }}
{{- $name := include "fleetward.partName" (list . "admin") }}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace $name }}
{{- $callers = append $callers (dict "name" $name "user" $user "role" "admin") }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fleetward.metadata" (list . "admin") | nindent 2 }}
automountServiceAccountToken: false
{{- end }}

{{- if include "fleetward.isScraped" . }}
{{- $viewer := dict "name" (include "fleetward.partName" (list . "metrics")) "role" "viewer" }}
{{- if include "fleetward.makesMetricsToken" . }}
{{- if .Values.existingTenantsConfigMap }}
{{- fail "with existingTenantsConfigMap, set metrics.existingSecret and list its token there as a viewer" }}
{{- end }}
{{- $_ := set $viewer "tokenFile" "metrics-token" }}
{{- else if or .Values.metrics.tokenSha256 .Values.existingTenantsConfigMap }}
{{- $_ := set $viewer "tokenSha256" .Values.metrics.tokenSha256 }}
{{- else }}
{{- fail "metrics.existingSecret needs metrics.tokenSha256" }}
{{- end }}
{{- $callers = append $callers $viewer }}
{{- end }}

{{- if not .Values.existingTenantsConfigMap }}
{{- $callers = concat $callers .Values.callers }}
{{- if not $callers }}
{{- fail "nobody could call the hub: set callers, or tokenReview.enabled and tokenReview.adminAccount" }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fleetward.metadata" (list . "tenants") | nindent 2 }}
data:
  tenants.yaml: |
    {{- dict "tenants" .Values.tenants "callers" $callers | toYaml | nindent 4 }}
{{- else if or .Values.tenants .Values.callers }}
{{- fail "tenants and callers cannot be used with existingTenantsConfigMap" }}
{{- end }}
