{{- define "splitfold.name" -}}
{{ ternary .Release.Name (printf "%s-splitfold" .Release.Name) (contains "splitfold" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "splitfold.selector" -}}
app.kubernetes.io/name: splitfold
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "splitfold.scheme" -}}
{{ if .Values.tls.secret }}https{{ else }}http{{ end }}
{{- end }}

{{- define "splitfold.s3" -}}
{{- if not (hasPrefix "s3://" (last .)) }}{{ fail (printf "%s must be an s3:// URL, since pods keep nothing" (first .)) }}{{ end }}
{{- last . }}
{{- end }}

{{/* The flags of every process, as JSON. */}}
{{- define "splitfold.settings" -}}
{{- $flags := dict "data" "/data" "listen" ":7420" "log-format" "json" "prefix" .Values.prefix }}
{{- $_ := set $flags "brokers" (join "," .Values.kafka.brokers | required "kafka.brokers is required") }}
{{- $_ = set $flags "bucket" (include "splitfold.s3" (list "bucket" .Values.bucket)) }}
{{- $_ = set $flags "warehouse" (include "splitfold.s3" (list "warehouse" .Values.warehouse)) }}
{{- $_ = set $flags "advertise" (printf "%s://%s:7420" (include "splitfold.scheme" .) (ternary "[$(POD_IP)]" "$(POD_IP)" .Values.ipv6)) }}
{{- with .Values.kafka.sasl }}{{ $_ = set $flags "kafka-sasl" . }}{{ end }}
{{- if .Values.kafka.caSecret }}{{ $_ = set $flags "kafka-ca" "/secrets/kafka-ca/ca.crt" }}{{ end }}
{{- if .Values.kafka.certificateSecret }}
{{- $_ = merge $flags (dict "kafka-cert" "/secrets/kafka/tls.crt" "kafka-key" "/secrets/kafka/tls.key") }}
{{- end }}
{{- if .Values.tls.secret }}
{{- $_ = merge $flags (dict "tls-cert" "/secrets/tls/tls.crt" "tls-key" "/secrets/tls/tls.key") }}
{{- $_ = set $flags "tls-server-name" (required "tls.serverName is required with tls.secret" .Values.tls.serverName) }}
{{- if .Values.tls.privateCA }}{{ $_ = set $flags "tls-ca" "/secrets/tls/ca.crt" }}{{ end }}
{{- end }}
{{- toJson $flags }}
{{- end }}

{{/* A flag's value as text. Helm would write a large number with an exponent. */}}
{{- define "splitfold.text" -}}
{{ if kindIs "slice" . }}{{ join "," . }}{{ else if kindIs "float64" . }}{{ int64 . }}{{ else }}{{ . }}{{ end }}
{{- end }}
