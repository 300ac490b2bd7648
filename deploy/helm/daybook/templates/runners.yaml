{{- define "daybook.runner" -}}
container:
  ports:
    - {name: metrics, containerPort: 7410}
  env:
    - {name: DAYBOOK_NATS_URL_FILE, value: /run/daybook/nats-url}
  volumeMounts:
    - {name: sessions, mountPath: /var/lib/daybook}
    - {name: shm, mountPath: /dev/shm}
spec:
  # After its drain, a runner takes up to 30 s to save checkpoints.
  terminationGracePeriodSeconds: {{ add .pool.drainSeconds 40 }}
  volumes:
    - {name: sessions, emptyDir: {}}
    - {name: shm, emptyDir: {medium: Memory, sizeLimit: {{ quote .pool.shmLimit }}}}
{{- end }}

{{- range include "daybook.pools" . | fromJsonArray }}
{{- $_ := merge . (dict "resources" (dict "limits" (dict "ephemeral-storage" .diskLimit))) }}
{{- $this := dict "root" $ "component" "runner" "pool" . "own" . }}
---
{{ include "daybook.workload" (merge (include "daybook.runner" $this | fromYaml) $this) }}
{{- end }}
