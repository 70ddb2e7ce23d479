{{- $name := include "splitfold.name" . }}
{{- range $role, $own := .Values.roles }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $role }}
  labels:
    {{- include "splitfold.selector" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
spec:
  {{- if $.Values.maintenance.enabled }}
  replicas: 0
  {{- else if not $.Values.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  # Each pod that comes or goes rebalances a group, so they go one at a time.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "splitfold.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels:
        {{- include "splitfold.selector" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
      {{- with $own.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "splitfold.pod" (merge (dict "role" $role "own" $own "args" (list "serve")) (pick $ "Values" "Release")) | nindent 6 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ $role }}
  labels:
    {{- include "splitfold.selector" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "splitfold.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
{{- end }}
