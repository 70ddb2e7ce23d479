{{- if .Values.monitoring.enabled }}
{{- $name := include "splitfold.name" . }}
{{- $labels := merge (include "splitfold.selector" . | fromYaml) .Values.monitoring.labels | toJson }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  selector:
    matchLabels:
      {{- include "splitfold.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: web
      interval: 15s
      scheme: {{ include "splitfold.scheme" . }}
      authorization:
        credentials: {name: {{ required "monitoring.keySecret is required with monitoring.enabled" .Values.monitoring.keySecret | quote }}, key: key}
      {{- with .Values.tls.secret }}
      tlsConfig:
        serverName: {{ $.Values.tls.serverName | quote }}
        {{- if $.Values.tls.privateCA }}
        ca:
          secret: {name: {{ . | quote }}, key: ca.crt}
        {{- end }}
      {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels:
    {{- include "splitfold.selector" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  splitfold.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
