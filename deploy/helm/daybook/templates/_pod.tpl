{{/* What every pod has, from its `pod` settings and its user id. It meets the restricted Pod Security Standard. */}}
{{- define "daybook.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ .user }}
  runAsGroup: {{ .user }}
  fsGroup: {{ .user }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- range $key, $value := omit .pod "labels" "annotations" "env" "envFrom" "volumes" "volumeMounts" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "daybook.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "daybook.image" -}}
image: {{ printf "%s:%s" .image.repository (.image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ .image.pullPolicy }}
{{- end }}

{{/* A pool's Secret, of which only the keys for NATS are shown, or else that of the gateway and the projector. */}}
{{- define "daybook.credentialsVolume" -}}
- name: credentials
  secret:
    secretName: {{ include "daybook.secret" . | quote }}
    {{- if .pool }}
    items:
      {{- range prepend (include "daybook.natsKeys" .root | fromJsonArray) "nats-url" }}
      - {key: {{ . }}, path: {{ . }}}
      {{- end }}
    {{- end }}
{{- end }}

{{- define "daybook.credentialsMount" -}}
- {name: credentials, mountPath: /run/daybook, readOnly: true}
{{- end }}

{{/* Beside the system's roots, rather than in their place, so that agents still trust the public ones. */}}
{{- define "daybook.caMount" -}}
{{- if .Values.caSecret -}}
- {name: ca, mountPath: /etc/ssl/certs/daybook-ca.pem, subPath: ca.crt, readOnly: true}
{{- end }}
{{- end }}

{{- define "daybook.caVolume" -}}
{{- with .Values.caSecret -}}
- name: ca
  secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
{{- end }}
{{- end }}
