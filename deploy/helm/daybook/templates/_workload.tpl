{{/*
One service: its configuration, Deployment and disruption budget. Takes the root, the component, its values as `own`,
a runner's pool, and what is the component's alone as `container` and `spec`.
*/}}
{{- define "daybook.workload" -}}
{{- $values := .root.Values }}
{{- $pod := mergeOverwrite (deepCopy $values.pod) .own.pod }}
{{- $config := include "daybook.config" . }}
{{- $probed := (first .container.ports).name -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "daybook.metadata" . | nindent 2 }}
data:
  daybook.toml: | {{- $config | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "daybook.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "daybook.selector" . | nindent 6 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "daybook.metadata" . | nindent 2 }}
spec:
  {{- if not (dig "autoscaling" "enabled" false .own) }}
  replicas: {{ .own.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {{ .own.rollingUpdate | default (dict "maxSurge" 1 "maxUnavailable" 0) | toJson }}
  selector:
    matchLabels: {{- include "daybook.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "daybook.labels" . | fromYaml) $pod.labels | toJson }}
      annotations: {{ merge (dict "checksum/config" (sha256sum $config)) $pod.annotations | toJson }}
    spec:
      {{- include "daybook.pod" (dict "pod" $pod "user" 10001) | nindent 6 }}
      terminationGracePeriodSeconds: {{ .spec.terminationGracePeriodSeconds | default 30 | int }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "daybook.selector" . | nindent 14 }}
      containers:
        - name: {{ .component }}
          {{- include "daybook.image" (dict "root" .root "image" (.own.image | default $values.image)) | nindent 10 }}
          args: [{{ .component }}]
          {{- include "daybook.confined" . | nindent 10 }}
          {{- omit .container "env" "volumeMounts" | toYaml | nindent 10 }}
          resources: {{ toJson .own.resources }}
          env:
            - {name: DAYBOOK_CONFIG, value: /etc/daybook/daybook.toml}
            {{- with $values.otlpEndpoint }}
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote . }}}
            {{- end }}
            {{- include "daybook.natsEnv" .root | indent 12 }}
            {{- concat .container.env $pod.env | toYaml | nindent 12 }}
          envFrom: {{ toJson $pod.envFrom }}
          # Ten minutes, since a service may be waiting for Postgres or for a migration.
          startupProbe:
            httpGet: {path: /healthz, port: {{ $probed }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $probed }}}
            timeoutSeconds: 5
            failureThreshold: 6
          # Only what is this pod's own: no leader, or a stream that is behind, is true of every pod.
          readinessProbe:
            httpGet: {path: "/readyz?check=connections", port: {{ $probed }}}
            periodSeconds: 3
            timeoutSeconds: 3
          volumeMounts:
            - {name: config, mountPath: /etc/daybook, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- include "daybook.credentialsMount" . | nindent 12 }}
            {{- include "daybook.caMount" .root | nindent 12 }}
            {{- range concat (.container.volumeMounts | default list) $pod.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ include "daybook.object" . }}}}
        - {name: tmp, emptyDir: {}}
        {{- include "daybook.credentialsVolume" . | nindent 8 }}
        {{- include "daybook.caVolume" .root | nindent 8 }}
        {{- range concat (.spec.volumes | default list) $pod.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}

{{/* The credentials of the gateway and the projector, as entries of `env`. */}}
{{- define "daybook.credentials" -}}
{{- range list "database-url" "nats-url" "secret-key" }}
- name: DAYBOOK_{{ . | upper | replace "-" "_" }}
  valueFrom: {secretKeyRef: {name: {{ include "daybook.secret" (dict "root" $) | quote }}, key: {{ . }}}}
{{- end }}
{{- $objects := .Values.objectStore }}
{{- range $name, $value := dict "DAYBOOK_OBJECT_STORE_URL" $objects.url "AWS_REGION" $objects.region "AWS_ENDPOINT_URL" $objects.endpoint }}
{{- if $value }}
- {name: {{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- if $objects.existingSecret }}
{{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
- name: {{ . }}
  valueFrom: {secretKeyRef: {name: {{ quote $objects.existingSecret }}, key: {{ . }}}}
{{- end }}
{{- end }}
{{- end }}
