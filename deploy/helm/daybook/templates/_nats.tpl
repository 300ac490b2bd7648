{{/* The keys of a Secret that the `nats` values call for, as a JSON array. */}}
{{- define "daybook.natsKeys" -}}
{{- $keys := list }}
{{- if ne .Values.nats.login "url" }}
{{- $keys = append $keys (print "nats-" .Values.nats.login) }}
{{- end }}
{{- if .Values.nats.clientCertificate }}
{{- $keys = concat $keys (list "nats-cert" "nats-key") }}
{{- end }}
{{- toJson $keys }}
{{- end }}

{{/* The entries of `env` that name those files. */}}
{{- define "daybook.natsEnv" -}}
{{- range include "daybook.natsKeys" . | fromJsonArray }}
- {name: DAYBOOK_{{ . | upper | replace "-" "_" }}_FILE, value: /run/daybook/{{ . }}}
{{- end }}
{{- if .Values.nats.tlsFirst }}
- {name: DAYBOOK_NATS_TLS_FIRST, value: "true"}
{{- end }}
{{- end }}
