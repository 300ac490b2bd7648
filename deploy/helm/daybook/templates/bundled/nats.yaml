{{- define "daybook.nats" -}}
initContainers:
  - name: users
    {{- include "daybook.image" (dict "root" . "image" .Values.image) | nindent 4 }}
    {{- include "daybook.confined" . | nindent 4 }}
    resources: {{ toJson .Values.bundled.nats.resources }}
    args:
      - admin
      - nats-config
      - --passwords=/passwords
      - --output=/generated/users.conf
      {{- range include "daybook.pools" . | fromJsonArray }}
      - --pool={{ .name }}
      {{- end }}
      {{- range .Values.bundled.nats.subscribers }}
      - {{ print "--subscriber=" . | quote }}
      {{- end }}
    volumeMounts:
      - {name: passwords, mountPath: /passwords, readOnly: true}
      - {name: generated, mountPath: /generated}
containers:
  - name: nats
    image: {{ quote .Values.bundled.nats.image }}
    command: [nats-server, --config=/generated/users.conf, --jetstream, --store_dir=/data, --http_port=8222]
    {{- include "daybook.confined" . | nindent 4 }}
    resources: {{ toJson .Values.bundled.nats.resources }}
    readinessProbe:
      httpGet: {path: /healthz, port: 8222}
      periodSeconds: 3
      timeoutSeconds: 5
    volumeMounts:
      - {name: data, mountPath: /data}
      - {name: generated, mountPath: /generated, readOnly: true}
volumes:
  - {name: passwords, secret: {secretName: {{ include "daybook.name" . }}-passwords}}
  - {name: generated, emptyDir: {medium: Memory}}
{{- end }}

{{- if .Values.bundled.enabled }}
{{- include "daybook.server" (dict "root" . "component" "nats" "port" 4222 "user" 10001 "spec" (include "daybook.nats" .)) }}
{{- end }}
