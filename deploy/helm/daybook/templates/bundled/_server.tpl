{{/* A bundled server with one volume. Takes the root, the component, its port and user id, and its pod's own `spec`. */}}
{{- define "daybook.server" -}}
{{- $values := .root.Values -}}
apiVersion: v1
kind: Service
metadata: {{- include "daybook.metadata" . | nindent 2 }}
spec:
  selector: {{- include "daybook.selector" . | nindent 4 }}
  ports:
    - {name: {{ .component }}, port: {{ .port }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "daybook.metadata" . | nindent 2 }}
spec:
  serviceName: {{ include "daybook.object" . }}
  # So that an upgrade can replace a pod that is not ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "daybook.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "daybook.selector" . | fromYaml) $values.pod.labels | toJson }}
      annotations: {{ toJson $values.pod.annotations }}
    spec:
      {{- include "daybook.pod" (dict "pod" $values.pod "user" .user) | nindent 6 }}
      {{- .spec | nindent 6 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.bundled.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ (get $values.bundled .component).storage }}}}
{{- end }}
