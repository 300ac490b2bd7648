{{- define "daybook.runner" -}}
container:
  ports:
    - {name: metrics, containerPort: 7410}
  env:
    - {name: DAYBOOK_NATS_URL_FILE, value: /run/daybook/nats-url}
  volumeMounts:
    - {name: sessions, mountPath: /var/lib/daybook}
spec:
  # After its drain, a runner takes up to 30 s to save checkpoints.
  terminationGracePeriodSeconds: {{ add .pool.drainSeconds 40 }}
  volumes:
    - {name: sessions, emptyDir: {sizeLimit: {{ quote .pool.diskLimit }}}}
{{- end }}

{{- range include "daybook.pools" . | fromJsonArray }}
{{- $this := dict "root" $ "component" "runner" "pool" . "own" . }}
---
{{ include "daybook.workload" (merge (include "daybook.runner" $this | fromYaml) $this) }}
{{- end }}
