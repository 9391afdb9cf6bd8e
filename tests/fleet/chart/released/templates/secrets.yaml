{{- $ca := genCA "fleetward-ca" 3650 }}
{{- $all := dict "ca" (dict "tls.crt" $ca.Cert "tls.key" $ca.Key) "join-token" (dict "token" (randAlphaNum 43)) }}
{{- $worker := printf "fleetward-worker.%s.svc" .Release.Namespace }}
{{- $names := dict "hub-tls" (list (printf "fleetward-hub.%s.svc" .Release.Namespace)) "worker-tls" (list $worker (print "*." $worker)) }}
{{- range $part, $hosts := $names }}
{{- $issued := genSignedCert $part nil $hosts 3650 $ca }}
{{- $_ := set $all $part (dict "tls.crt" $issued.Cert "tls.key" $issued.Key "ca.crt" $ca.Cert) }}
{{- end }}
{{- range $part, $data := $all }}
---
apiVersion: v1
kind: Secret
metadata:
  name: fleetward-{{ $part }}
  labels:
    app.kubernetes.io/name: fleetward
  {{- with get $names $part }}
  annotations:
    fleetward.io/names: {{ toJson . | quote }}
  {{- end }}
type: {{ hasKey $data "token" | ternary "Opaque" "kubernetes.io/tls" }}
data:
  {{- range $key, $value := $data }}
  {{ $key }}: {{ b64enc $value }}
  {{- end }}
{{- end }}
