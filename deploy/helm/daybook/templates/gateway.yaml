{{- define "daybook.gateway" -}}
ports:
  - {name: http, containerPort: 7410}
  - {name: metrics, containerPort: 7411}
env:
  {{- include "daybook.credentials" . | trim | nindent 2 }}
  - name: DAYBOOK_RPC_TOKEN
    valueFrom: {secretKeyRef: {name: {{ include "daybook.secret" (dict "root" .) | quote }}, key: rpc-token, optional: true}}
  {{- with .Values.oidc.existingSecret }}
  - name: DAYBOOK_OIDC_CLIENT_SECRET
    valueFrom: {secretKeyRef: {name: {{ quote . }}, key: client-secret}}
  {{- end }}
  - {name: DAYBOOK_METRICS_LISTEN, value: "0.0.0.0:7411"}
lifecycle:
  # Requests still arrive until every node has heard that this pod is leaving.
  preStop: {exec: {command: [sleep, "5"]}}
{{- end }}

{{- $this := dict "root" . "component" "gateway" "own" .Values.gateway "spec" dict }}
{{- include "daybook.workload" (set $this "container" (include "daybook.gateway" . | fromYaml)) }}
---
apiVersion: v1
kind: Service
metadata: {{- include "daybook.metadata" $this | nindent 2 }}
  annotations: {{ toJson .Values.gateway.service.annotations }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector: {{- include "daybook.selector" $this | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.gateway.service.port }}, targetPort: http}
