{{/* Short enough to leave room for "-runner-POOL". */}}
{{- define "daybook.name" -}}
{{- ternary .Release.Name (printf "%s-daybook" .Release.Name) (contains "daybook" .Release.Name) | trunc 34 | trimSuffix "-" -}}
{{- end }}

{{/* Takes the root, and optionally a component and a pool. */}}
{{- define "daybook.selector" -}}
app.kubernetes.io/name: daybook
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .component }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- with .pool }}
daybook/pool: {{ .name | quote }}
{{- end }}
{{- end }}

{{- define "daybook.labels" -}}
{{ include "daybook.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{- define "daybook.object" -}}
{{ include "daybook.name" .root }}-{{ .component }}{{ with .pool }}-{{ .name }}{{ end }}
{{- end }}

{{- define "daybook.metadata" -}}
name: {{ include "daybook.object" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- include "daybook.labels" . | nindent 2 }}
{{- end }}

{{/* The Secret of a pool, or else that of the gateway and the projector. */}}
{{- define "daybook.secret" -}}
{{- if and .root.Values.bundled.enabled .pool -}}
{{ include "daybook.name" .root }}-runner-{{ .pool.name }}
{{- else if .root.Values.bundled.enabled -}}
{{ include "daybook.name" .root }}-services
{{- else -}}
{{ (.pool | default .root.Values).existingSecret }}
{{- end -}}
{{- end }}
