{{- with .Values.clusters.labels }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fleetward.metadata" (list $ "cluster-labels") | nindent 2 }}
data:
  cluster-labels.yaml: |
    {{- dict "clusters" . | toYaml | nindent 4 }}
{{- end }}
