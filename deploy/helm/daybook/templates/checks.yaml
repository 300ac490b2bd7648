{{- /* Refuses the combinations of values that values.schema.json cannot explain well. */ -}}
{{- $bundled := .Values.bundled.enabled }}
{{- if eq $bundled (not (empty .Values.existingSecret)) }}
{{- fail "set one of existingSecret, for your own Postgres and NATS, and bundled.enabled, for a trial" }}
{{- end }}
{{- if and $bundled (gt (dig "events" "replicas" 1 .Values.config | int) 1) }}
{{- fail "config.events.replicas must be 1 with the bundled NATS, which is one server" }}
{{- end }}
{{- if and $bundled (include "daybook.natsEnv" .) }}
{{- fail "the values under nats are for your own server, and cannot be used with bundled.enabled" }}
{{- end }}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) }}
{{- fail "ingress.enabled needs ingress.host" }}
{{- end }}
{{- if ne (empty .Values.config.oidc) (empty .Values.oidc.existingSecret) }}
{{- fail "sign-in needs both config.oidc and oidc.existingSecret" }}
{{- end }}

{{- $taken := list .Values.existingSecret }}
{{- range include "daybook.pools" . | fromJsonArray }}
{{- if and $bundled .existingSecret }}
{{- fail (printf "pools.%s.existingSecret cannot be used with bundled.enabled, which generates it" .name) }}
{{- end }}
{{- if and (not $bundled) (or (not .existingSecret) (has .existingSecret $taken)) }}
{{- fail (printf "pools.%s.existingSecret must name a Secret of its own, with the NATS user pool-%s" .name .name) }}
{{- end }}
{{- $taken = append $taken .existingSecret }}
{{- if and .autoscaling.enabled (not $.Values.monitoring.prometheusUrl) }}
{{- fail (printf "pools.%s.autoscaling needs monitoring.prometheusUrl" .name) }}
{{- end }}
{{- if dig "resources" "limits" "ephemeral-storage" "" . }}
{{- fail (printf "pools.%s.resources.limits.ephemeral-storage comes from the pool's diskLimit: set that instead" .name) }}
{{- end }}
{{- $runner := merge dict (.config.runner | default dict) ($.Values.config.runner | default dict) }}
{{- $derived := dict "pool" "name" "max_runs" "maxRuns" "exclusive" "maxRuns" "drain_timeout" "drainSeconds" "max_disk_bytes" "diskLimit" }}
{{- range $key, $instead := $derived }}
{{- if hasKey $runner $key }}
{{- fail (printf "config.runner.%s comes from the pool's %s: set that instead" $key $instead) }}
{{- end }}
{{- end }}
{{- end }}
