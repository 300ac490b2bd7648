{{- $metrics := dict "root" . "component" "metrics" }}
{{- $monitoring := .Values.monitoring }}
{{- $metadata := include "daybook.metadata" $metrics | fromYaml }}
{{- $_ := merge $metadata.labels $monitoring.labels -}}
# Lists every pod that has a port named `metrics`.
apiVersion: v1
kind: Service
metadata: {{- include "daybook.metadata" $metrics | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "daybook.selector" (dict "root" .) | nindent 4 }}
  ports:
    - {name: metrics, port: 7411, targetPort: metrics}

{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "daybook.selector" $metrics | nindent 6 }}
  endpoints:
    - {port: metrics, interval: 15s}
{{- end }}

{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}

{{- if $monitoring.dashboard }}
{{- $_ := merge $metadata.labels (dict "grafana_dashboard" "1") }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- toYaml $metadata | nindent 2 }}
data:
  daybook.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
