{{/* The pools as a JSON array, each with its name and the defaults filled in. */}}
{{- define "daybook.pools" -}}
{{- $pools := list }}
{{- range $name, $own := .Values.pools }}
{{- if kindIs "map" $own }}
{{- $pools = append $pools (mergeOverwrite (deepCopy $.Values.poolDefaults) (deepCopy $own) (dict "name" $name)) }}
{{- end }}
{{- end }}
{{- toJson $pools }}
{{- end }}

{{/* daybook.toml for a pool, or else for the gateway and the projector. */}}
{{- define "daybook.config" -}}
{{- $config := deepCopy .root.Values.config }}
{{- if ne .component "gateway" }}
{{- $_ := unset $config "oidc" }}
{{- end }}
{{- if .pool }}
{{- $runner := dict "pool" .pool.name "max_runs" .pool.maxRuns "drain_timeout" (printf "%ds" (int .pool.drainSeconds)) }}
{{- $_ := set $runner "exclusive" (eq (int .pool.maxRuns) 1) }}
{{- /* The rest is for what a run writes before it is noticed, for saving it, and for the pod's log. */}}
{{- $_ = set $runner "max_disk_bytes" (include "daybook.bytes" .pool.diskLimit | mulf 0.8 | int64) }}
{{- $config = mergeOverwrite $config .pool.config (dict "runner" $runner) }}
{{- else if .root.Values.ingress.enabled }}
{{- $ingress := .root.Values.ingress }}
{{- $_ := set $config "hosts" (append ($config.hosts | default list) $ingress.host | uniq) }}
{{- $url := printf "%s://%s" (ternary "https" "http" (ne $ingress.tlsSecret "")) $ingress.host }}
{{- $_ = set $config "console_url" ($config.console_url | default $url) }}
{{- end }}
{{- include "daybook.toml" (dict "prefix" "" "table" $config) | trim }}
{{- end }}

{{/* The bytes in a quantity such as 20Gi. */}}
{{- define "daybook.bytes" -}}
{{- $units := dict "M" 1e6 "G" 1e9 "T" 1e12 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- mulf (regexFind "^[0-9.]+" .) (regexFind "[A-Za-z]+$" . | get $units) | int64 }}
{{- end }}

{{/* A dotted key for each value. Helm's own toToml writes 8 as 8.0, which is not an integer. */}}
{{- define "daybook.toml" -}}
{{- range $key, $value := .table }}
{{- $path := print $.prefix (ternary $key (toJson $key) (regexMatch "^[A-Za-z0-9_-]+$" $key)) }}
{{- if kindIs "map" $value }}
{{- include "daybook.toml" (dict "prefix" (print $path ".") "table" $value) }}
{{- else if not (kindIs "invalid" $value) }}
{{ $path }} = {{ include "daybook.tomlValue" (list $value) }}
{{- end }}
{{- end }}
{{- end }}

{{/* The one value in a list. It is as in JSON, except that a table in an array has = after its keys. */}}
{{- define "daybook.tomlValue" -}}
{{- $value := first . }}
{{- $parts := list }}
{{- if kindIs "map" $value }}
{{- range $key, $member := $value }}
{{- $parts = append $parts (printf "%s = %s" (toJson $key) (include "daybook.tomlValue" (list $member))) }}
{{- end }}
{{- printf "{%s}" (join ", " $parts) }}
{{- else if kindIs "slice" $value }}
{{- range $value }}
{{- $parts = append $parts (include "daybook.tomlValue" (list .)) }}
{{- end }}
{{- printf "[%s]" (join ", " $parts) }}
{{- else }}
{{- toJson $value }}
{{- end }}
{{- end }}
