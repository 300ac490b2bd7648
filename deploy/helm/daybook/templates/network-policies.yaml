{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}

{{- range $component := list "gateway" "projector" }}
{{- $this := dict "root" $ "component" $component }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "daybook.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "daybook.selector" $this | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - {from: {{ toJson $policy.metricsFrom }}, ports: [{port: metrics}]}
    {{- if eq $component "gateway" }}
    - {ports: [{port: http}]}
    {{- end }}
{{- end }}

{{- range include "daybook.pools" . | fromJsonArray }}
{{- $this := dict "root" $ "component" "runner" "pool" . }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "daybook.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "daybook.selector" $this | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - {from: {{ toJson $policy.metricsFrom }}, ports: [{port: metrics}]}
  egress:
    - {to: {{ toJson $policy.dns }}, ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}
    {{- if $.Values.bundled.enabled }}
    - to:
        - podSelector:
            matchLabels: {{- include "daybook.selector" (dict "root" $ "component" "nats") | nindent 14 }}
      ports: [{port: 4222}]
    {{- else }}
    - {to: {{ toJson $policy.nats.to }}, ports: [{port: {{ $policy.nats.port }}}]}
    {{- end }}
    {{- if $.Values.otlpEndpoint }}
    - {to: {{ toJson $policy.otlp.to }}, ports: [{port: {{ $policy.otlp.port }}}]}
    {{- end }}
    {{- with $policy.publicPorts }}
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              - 10.0.0.0/8
              - 172.16.0.0/12
              - 192.168.0.0/16
              # Clouds' metadata and node services are in these.
              - 100.64.0.0/10
              - 168.63.129.16/32
              - 169.254.0.0/16
              - 192.0.0.0/24
        - ipBlock: {cidr: "2000::/3"}
      ports:
        {{- range . }}
        - {port: {{ . }}}
        {{- end }}
    {{- end }}
    {{- range .egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}

{{- if .Values.bundled.enabled }}
{{- $this := dict "root" . "component" "postgres" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "daybook.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "daybook.selector" $this | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        {{- range list "gateway" "projector" }}
        - podSelector:
            matchLabels: {{- include "daybook.selector" (dict "root" $ "component" .) | nindent 14 }}
        {{- end }}
      ports: [{port: 5432}]
{{- $this = dict "root" . "component" "nats" }}
---
# Keeps the monitoring port closed: it takes no password.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "daybook.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "daybook.selector" $this | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - {ports: [{port: 4222}]}
{{- end }}
{{- end }}
