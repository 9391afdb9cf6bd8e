{{/* The pod template of a part. Its own flags are in "fleetward.PART.args", beside its workload. */}}
{{- define "fleetward.pod" -}}
{{- $part := last . }}
{{- $root := first . }}
{{- $values := $root.Values }}
{{- $own := get $values $part }}
{{- $selector := include "fleetward.selector" . | fromYaml }}
{{- $anywhere := eq $values.ipFamily "IPv6" | ternary "[::]" "0.0.0.0" -}}
metadata:
  labels:
    {{- merge (dict) $selector $own.podLabels | toYaml | nindent 4 }}
  {{- with $own.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "fleetward.partName" . }}
  automountServiceAccountToken: {{ or (eq $part "hub") $values.tokenReview.enabled }}
  {{- /* A Service's variables would start with FLEETWARD_, as those of flags do. */}}
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: {{ $part }}
      {{- include "fleetward.image" $root | nindent 6 }}
      args:
        - {{ $part }}
        - --listen={{ $anywhere }}:7400
        - --http={{ $anywhere }}:7401
        - --join-token-file=/etc/fleetward/config/join-token
        - --tls-cert-file=/etc/fleetward/config/tls.crt
        - --tls-key-file=/etc/fleetward/config/tls.key
        - --ca-file=/etc/fleetward/config/ca.crt
        - --tls-server-name={{ include "fleetward.host" (list $root "hub") }}
        {{- if $values.tokenReview.enabled }}
        - --token-review
        {{- range $values.tokenReview.audiences }}
        - {{ print "--token-review-audience=" . | quote }}
        {{- end }}
        {{- end }}
        {{- include (printf "fleetward.%s.args" $part) $root | nindent 8 }}
        {{- range $own.extraArgs }}
        - {{ quote . }}
        {{- end }}
      env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_IP
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
        {{- if eq $part "worker" }}
        {{- /* Where helm finds the chart that it renders. Values never reach a file. */}}
        - name: TMPDIR
          value: /run/fleetward
        {{- end }}
        {{- with concat $values.env $own.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      ports:
        - name: grpc
          containerPort: 7400
        - name: https
          containerPort: 7401
      readinessProbe:
        httpGet: { scheme: HTTPS, port: https, path: /readyz }
        periodSeconds: 5
        timeoutSeconds: 3
      {{- /* Patient, since failover does not wait for a restart. */}}
      livenessProbe:
        httpGet: { scheme: HTTPS, port: https, path: /healthz }
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      resources:
        {{- toYaml $own.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - name: config
          mountPath: /etc/fleetward/config
          readOnly: true
        {{- if eq $part "hub" }}
        - name: clusters
          mountPath: /etc/fleetward/clusters
          readOnly: true
        {{- else }}
        - name: charts
          mountPath: /run/fleetward
        {{- end }}
        {{- with $own.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: config
      projected:
        sources:
          - secret:
              name: {{ include "fleetward.joinTokenSecret" $root | quote }}
              items:
                - { key: token, path: join-token }
          - secret:
              name: {{ include "fleetward.tlsSecret" . | quote }}
              items:
                - { key: tls.crt, path: tls.crt }
                - { key: tls.key, path: tls.key }
                - { key: ca.crt, path: ca.crt }
    {{- if eq $part "hub" }}
          - configMap:
              name: {{ $values.existingTenantsConfigMap | default (include "fleetward.partName" (list $root "tenants")) | quote }}
              items:
                - { key: tenants.yaml, path: tenants.yaml }
          {{- if $values.clusters.labels }}
          - configMap:
              name: {{ include "fleetward.partName" (list $root "cluster-labels") | quote }}
              items:
                - { key: cluster-labels.yaml, path: cluster-labels.yaml }
          {{- end }}
          {{- if include "fleetward.makesMetricsToken" $root }}
          - secret:
              name: {{ include "fleetward.metricsSecret" $root | quote }}
              items:
                - { key: token, path: metrics-token }
          {{- end }}
    - name: clusters
      projected:
        sources:
          {{- range $values.clusters.kubeconfigSecrets }}
          - secret:
              name: {{ quote . }}
              optional: true
          {{- else }} []
          {{- end }}
    {{- else }}
    - name: charts
      emptyDir: {}
    {{- end }}
    {{- with $own.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with $own.topologySpreadConstraints }}
  topologySpreadConstraints:
    {{- range . }}
    {{- $constraint := deepCopy . }}
    {{- $_ := .labelSelector | default (dict "matchLabels" $selector) | set $constraint "labelSelector" }}
    {{- list $constraint | toYaml | nindent 4 }}
    {{- end }}
  {{- end }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $key, $value := pick $own "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
  {{- if $value }}
  {{- dict $key $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
{{- end }}
