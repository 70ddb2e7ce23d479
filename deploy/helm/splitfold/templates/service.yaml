apiVersion: v1
kind: Service
metadata:
  name: {{ include "splitfold.name" . }}
  labels:
    {{- include "splitfold.selector" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "splitfold.selector" . | nindent 4 }}
    app.kubernetes.io/component: api
  ports:
    - {name: {{ include "splitfold.scheme" . }}, port: {{ .Values.service.port }}, targetPort: web}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "splitfold.name" . }}
  labels:
    {{- include "splitfold.selector" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
