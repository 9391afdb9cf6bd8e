{{- /*
The chart renders no secret, so that it renders the same each time. A Job makes those that the
cluster lacks, and the pods wait for them.
*/}}
{{- $names := list }}
{{- $args := list "secrets" }}
{{- if not .Values.joinToken.existingSecret }}
{{- $names = append $names (include "fleetward.joinTokenSecret" .) }}
{{- end }}
{{- if include "fleetward.makesMetricsToken" . }}
{{- $names = append $names (include "fleetward.metricsSecret" .) }}
{{- end }}
{{- range $names }}
{{- $args = append $args (print "--token-secret=" .) }}
{{- end }}
{{- if eq .Values.tls.source "generated" }}
{{- /* No pod mounts the authority's key. It is kept so that a new certificate needs no new trust. */}}
{{- $names = append $names (include "fleetward.partName" (list . "ca")) }}
{{- $args = append $args (print "--authority-secret=" (last $names)) }}
{{- $args = append $args (print "--days=" (int .Values.tls.generated.days)) }}
{{- /* Workers have a key of their own, so that none can pose as the hub. */}}
{{- range $part := list "hub" "worker" }}
{{- $names = append $names (include "fleetward.tlsSecret" (list $ $part)) }}
{{- $hosts := include "fleetward.certificateNames" (list $ $part) | fromJsonArray | join "," }}
{{- $args = append $args (print "--certificate-secret=" (last $names) "=" $hosts) }}
{{- end }}
{{- end }}

{{- define "fleetward.secretsPod" -}}
{{- $this := list .root "secrets" }}
{{- $values := .root.Values -}}
metadata:
  labels:
    {{- include "fleetward.selector" $this | nindent 4 }}
spec:
  serviceAccountName: {{ include "fleetward.partName" $this }}
  automountServiceAccountToken: true
  enableServiceLinks: false
  restartPolicy: OnFailure
  securityContext:
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: secrets
      {{- include "fleetward.image" .root | nindent 6 }}
      args:
        {{- toYaml .args | nindent 8 }}
      resources:
        {{- toYaml $values.hub.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      terminationMessagePolicy: FallbackToLogsOnError
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $key, $value := pick $values.hub "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
  {{- if $value }}
  {{- dict $key $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
{{- end }}

{{- if $names }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fleetward.metadata" (list . "secrets") | nindent 2 }}
automountServiceAccountToken: false

{{- /* RBAC cannot limit `create` to a name. */}}
{{- $secrets := dict "apiGroups" (list "") "resources" (list "secrets") }}
{{- $rules := list
  (merge (dict "verbs" (list "create")) $secrets)
  (merge (dict "verbs" (list "get" "patch") "resourceNames" $names) $secrets) }}
{{- include "fleetward.grant" (dict "root" $ "purpose" "secrets" "parts" (list "secrets") "namespace" .Release.Namespace "rules" $rules) }}

{{- $pod := include "fleetward.secretsPod" (dict "root" . "args" $args) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot change, so another pod needs another name. So does each `helm upgrade`. */}}
  name: {{ include "fleetward.partName" (list . "secrets") }}-{{ print $pod .Release.Revision | sha256sum | trunc 8 }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "fleetward.selector" (list . "secrets") | nindent 4 }}
spec:
  backoffLimit: 20
  template:
    {{- $pod | nindent 4 }}
{{- end }}

{{- /* Helm would delete a Secret that an earlier revision rendered, and this one does not. */}}
{{- range $name := $names }}
{{- $live := lookup "v1" "Secret" $.Release.Namespace $name }}
{{- if eq $.Release.Name (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- pick $live.metadata "name" "namespace" "labels" "annotations" | toYaml | nindent 2 }}
{{ pick $live "type" "data" | toYaml }}
{{- end }}
{{- end }}
