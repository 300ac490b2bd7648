{{- define "daybook.projector" -}}
ports:
  - {name: metrics, containerPort: 7410}
env: {{- include "daybook.credentials" . | trim | nindent 2 }}
{{- end }}

{{- $this := dict "root" . "component" "projector" "own" .Values.projector "spec" dict }}
{{- include "daybook.workload" (set $this "container" (include "daybook.projector" . | fromYaml)) }}
