{{- if and .Values.maintenance.enabled .Values.maintenance.args }}
{{- $args := list }}
{{- range .Values.maintenance.args }}{{ $args = append $args (include "splitfold.text" .) }}{{ end }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so each revision has its own.
  name: {{ include "splitfold.name" . }}-job-{{ .Release.Revision }}
  labels:
    {{- include "splitfold.selector" . | nindent 4 }}
    app.kubernetes.io/component: maintenance
spec:
  # It refuses until the last server has stopped, and one that is cut short is run again.
  backoffLimit: 6
  template:
    metadata:
      labels:
        {{- include "splitfold.selector" . | nindent 8 }}
        app.kubernetes.io/component: maintenance
      {{- with .Values.maintenance.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      restartPolicy: Never
      {{- include "splitfold.pod" (merge (dict "role" "maintenance" "own" .Values.maintenance "args" $args) (pick . "Values" "Release")) | nindent 6 }}
{{- end }}
