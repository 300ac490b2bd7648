{{- /* Generated once and read back at each upgrade. The first Secret outlives the release, as the data that it opens does. */ -}}
{{- if .Values.bundled.enabled }}
{{- $name := include "daybook.name" . }}
{{- $pools := include "daybook.pools" . | fromJsonArray }}
{{- $keys := list "postgres" "secret-key" "rpc-token" "daybook" }}
{{- range $pools }}
{{- $keys = append $keys (print "pool-" .name) }}
{{- end }}
{{- range .Values.bundled.nats.subscribers }}
{{- $keys = append $keys (print "tenant-" (splitList ":" . | first)) }}
{{- end }}
{{- $known := (lookup "v1" "Secret" .Release.Namespace (print $name "-passwords")).data | default dict }}
{{- $passwords := dict }}
{{- range $keys }}
{{- $_ := set $passwords . (get $known . | b64dec | default (randAlphaNum 48)) }}
{{- end -}}
apiVersion: v1
kind: Secret
metadata: {{- include "daybook.metadata" (dict "root" . "component" "passwords") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- range $key, $password := $passwords }}
  {{ $key }}: {{ b64enc $password }}
  {{- end }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "daybook.metadata" (dict "root" . "component" "services") | nindent 2 }}
data:
  database-url: {{ printf "postgres://daybook:%s@%s-postgres:5432/daybook" $passwords.postgres $name | b64enc }}
  nats-url: {{ printf "nats://daybook:%s@%s-nats:4222" $passwords.daybook $name | b64enc }}
  secret-key: {{ get $passwords "secret-key" | b64enc }}
  rpc-token: {{ get $passwords "rpc-token" | b64enc }}
{{- range $pools }}
{{- $user := print "pool-" .name }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "daybook.metadata" (dict "root" $ "component" "runner" "pool" .) | nindent 2 }}
data:
  nats-url: {{ printf "nats://%s:%s@%s-nats:4222" $user (get $passwords $user) $name | b64enc }}
{{- end }}
{{- end }}
