{{- range include "daybook.pools" . | fromJsonArray }}
{{- if .autoscaling.enabled }}
{{- $this := dict "root" $ "component" "runner" "pool" . }}
{{- $series := printf "{namespace=%q, pool=%q}" $.Release.Namespace .name }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "daybook.metadata" $this | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "daybook.object" $this }}}
  minReplicaCount: {{ .autoscaling.minReplicas }}
  maxReplicaCount: {{ .autoscaling.maxReplicas }}
  pollingInterval: 15
  triggers:
    # A pod for every maxRuns sessions that wait or run, and the spare ones. Waiting work alone would scale a full,
    # busy pool down.
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ quote $.Values.monitoring.prometheusUrl }}
        query: >-
          (sum(max by (adapter) (daybook_work_waiting{{ $series }})) or vector(0))
          + (sum(daybook_runs{{ $series }}) or vector(0))
          + {{ mul .autoscaling.spare .maxRuns }}
        threshold: {{ quote .maxRuns }}
{{- end }}
{{- end }}
