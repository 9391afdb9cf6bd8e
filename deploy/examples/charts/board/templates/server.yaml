{{- $earlier := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) $earlier }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: { app.kubernetes.io/instance: {{ .Release.Name }} }
  template:
    metadata:
      labels: { app.kubernetes.io/instance: {{ .Release.Name }} }
    spec:
      containers:
        - name: web
          image: nginx:{{ .Chart.AppVersion }}
          args: {{ toJson .Values.args }}
          env:
            - { name: GREETING, value: {{ quote .Values.greeting }} }
          envFrom:
            - secretRef: { name: {{ .Release.Name }} }
