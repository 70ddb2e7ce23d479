{{- if and .Values.autoscaling.enabled (not .Values.maintenance.enabled) }}
{{- $name := include "splitfold.name" . }}
{{- range $role, $own := .Values.roles }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}-{{ $role }}
  labels:
    {{- include "splitfold.selector" $ | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ $name }}-{{ $role }}
  minReplicaCount: {{ $own.replicas }}
  maxReplicaCount: {{ $own.autoscaling.max }}
  advanced:
    horizontalPodAutoscalerConfig:
      # Each step is a rebalance, so a short spike moves nothing, and pods leave slowly.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: {{ if $own.autoscaling.group }}120{{ else }}0{{ end }}
        scaleDown:
          stabilizationWindowSeconds: 900
          policies:
            - {type: Pods, value: 1, periodSeconds: 600}
  triggers:
    - type: cpu
      metricType: Utilization
      metadata:
        value: {{ $.Values.autoscaling.cpuPercent | quote }}
    {{- with $own.autoscaling.group }}
    # KEDA's own scaler for Kafka would count all since a shard's last hand-off as lag.
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ required "autoscaling.prometheus is required with autoscaling.enabled" $.Values.autoscaling.prometheus | quote }}
        query: max(splitfold_group_delay_seconds{namespace="{{ $.Release.Namespace }}",group=~"{{ $.Values.prefix }}.({{ . }})"})
        threshold: {{ $own.autoscaling.lagSeconds | quote }}
        # Without metrics, as while Kafka is away, the number of pods stays.
        ignoreNullValues: "false"
    {{- end }}
{{- end }}
{{- end }}
