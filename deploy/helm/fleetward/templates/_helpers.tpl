{{- define "fleetward.image" -}}
{{- with .Values.image -}}
image: "{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}

{{/* These four are empty for "no". */}}
{{- define "fleetward.isScraped" -}}
{{ if or .Values.metrics.enabled .Values.metrics.serviceMonitor.enabled }}yes{{ end }}
{{- end }}

{{- define "fleetward.makesMetricsToken" -}}
{{ if and (include "fleetward.isScraped" .) (not .Values.metrics.existingSecret) }}yes{{ end }}
{{- end }}

{{- define "fleetward.hasAdminAccount" -}}
{{ if and .Values.tokenReview.enabled .Values.tokenReview.adminAccount }}yes{{ end }}
{{- end }}

{{- define "fleetward.hasRollouts" -}}
{{ if has "manifests" .Values.drivers }}yes{{ end }}
{{- end }}

{{/*
A role with `rules`, bound to the ServiceAccounts of `parts`: in `namespace`, or else cluster-wide.
*/}}
{{- define "fleetward.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $name := include "fleetward.clusterWideName" (list .root .purpose) }}
{{- range $object := list $kind (print $kind "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $object }}
metadata:
  name: {{ $name | quote }}
  {{- with $.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "fleetward.selector" (list $.root $.purpose) | nindent 4 }}
{{- if eq $object $kind }}
rules:
  {{- toYaml $.rules | nindent 2 }}
{{- else }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  {{- range $.parts }}
  - kind: ServiceAccount
    name: {{ include "fleetward.partName" (list $.root .) }}
    namespace: {{ $.root.Release.Namespace | quote }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Grants the hub the roles in a `file` of deploy/member, which are then written only once. */}}
{{- define "fleetward.grantFile" -}}
{{- range .root.Files.Get .file | required (print .file " is missing") | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- with $object.rules }}
{{- include "fleetward.grant" (dict "root" $.root "purpose" $.purpose "parts" (list "hub") "namespace" $object.metadata.namespace "rules" .) }}
{{- end }}
{{- end }}
{{- end }}

{{/* The ports are `tls` to a mesh or a gateway, which must pass them on unopened. */}}
{{- define "fleetward.serviceSpec" -}}
ipFamilies: [{{ (first .).Values.ipFamily }}]
selector:
  {{- include "fleetward.selector" . | nindent 2 }}
ports:
  - { name: grpc, port: 7400, targetPort: grpc, appProtocol: tls }
  - { name: https, port: 7401, targetPort: https, appProtocol: tls }
{{- end }}
