{{- define "daybook.postgres" -}}
containers:
  - name: postgres
    image: {{ quote .Values.bundled.postgres.image }}
    {{- include "daybook.confined" . | nindent 4 }}
    resources: {{ toJson .Values.bundled.postgres.resources }}
    # Small WAL files, since commits wait while each new one is filled. The total stays as usual.
    args: [postgres, -c, max_wal_size=1GB]
    env:
      - {name: POSTGRES_INITDB_ARGS, value: --wal-segsize=1}
      - {name: POSTGRES_USER, value: daybook}
      - name: POSTGRES_PASSWORD
        valueFrom: {secretKeyRef: {name: {{ include "daybook.name" . }}-passwords, key: postgres}}
      # Postgres must own its folder, and root owns the top of a volume.
      - {name: PGDATA, value: /var/lib/postgresql/data/daybook}
    readinessProbe:
      exec: {command: [pg_isready, --host, 127.0.0.1, --username, daybook]}
      periodSeconds: 3
      timeoutSeconds: 5
    volumeMounts:
      - {name: data, mountPath: /var/lib/postgresql/data}
      - {name: sockets, mountPath: /var/run/postgresql}
      - {name: tmp, mountPath: /tmp}
volumes:
  - {name: sockets, emptyDir: {}}
  - {name: tmp, emptyDir: {}}
{{- end }}

{{- if .Values.bundled.enabled }}
{{- include "daybook.server" (dict "root" . "component" "postgres" "port" 5432 "user" 999 "spec" (include "daybook.postgres" .)) }}
{{- end }}
