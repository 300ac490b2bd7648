{{- /*
Services also migrate when they start. This hook stops a release before any pod is replaced if that would fail.
The bundled Postgres is part of the release, so it cannot be asked first.
*/ -}}
{{- if not .Values.bundled.enabled }}
{{- $this := dict "root" . "component" "migration" }}
{{- $pod := mergeOverwrite (deepCopy .Values.pod) .Values.projector.pod }}
apiVersion: batch/v1
kind: Job
metadata: {{- include "daybook.metadata" $this | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  template:
    metadata:
      labels: {{ merge (include "daybook.labels" $this | fromYaml) $pod.labels | toJson }}
      annotations: {{ toJson $pod.annotations }}
    spec:
      {{- include "daybook.pod" (dict "pod" $pod "user" 10001) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migration
          {{- include "daybook.image" (dict "root" . "image" .Values.image) | nindent 10 }}
          args: [admin, migrate]
          {{- include "daybook.confined" . | nindent 10 }}
          resources: {{ toJson .Values.projector.resources }}
          env:
            - name: DAYBOOK_DATABASE_URL
              valueFrom: {secretKeyRef: {name: {{ quote .Values.existingSecret }}, key: database-url}}
            {{- range $pod.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson $pod.envFrom }}
          volumeMounts: {{ concat (include "daybook.credentialsMount" . | fromYamlArray) (include "daybook.caMount" . | fromYamlArray) $pod.volumeMounts | toJson }}
      volumes: {{ concat (include "daybook.credentialsVolume" $this | fromYamlArray) (include "daybook.caVolume" . | fromYamlArray) $pod.volumes | toJson }}
{{- end }}
