{{/* The spec of a pod. Beside Values and Release it takes a role, that role's own values, and args. */}}
{{- define "splitfold.pod" -}}
{{- $name := include "splitfold.name" . }}
{{- $role := .role }}
{{- $own := .own }}
{{- $secret := required "secret is required" .Values.secret }}
{{- $mounts := dict "tls" .Values.tls.secret "kafka-ca" .Values.kafka.caSecret "kafka" .Values.kafka.certificateSecret }}
{{- $flags := include "splitfold.settings" $ | fromJson }}
{{- range $settings := list $.Values.settings $own.settings (ternary (dict) (dict "roles" $role) (eq $role "maintenance")) }}
{{- range $flag, $value := $settings }}{{ $_ := set $flags $flag $value }}{{ end }}
{{- end -}}
serviceAccountName: {{ $name }}
# The variables of service links would start with SPLITFOLD_, as flags do.
enableServiceLinks: false
terminationGracePeriodSeconds: 90
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- range $field, $value := pick $own "nodeSelector" "tolerations" "affinity" }}
{{ $field }}: {{ toJson $value }}
{{- end }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "splitfold.selector" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
containers:
  - name: splitfold
    image: "{{ required "image.repository is required" $.Values.image.repository }}:{{ required "image.tag is required" $.Values.image.tag }}"
    args: {{ toJson .args }}
    envFrom:
      - secretRef: {name: {{ $secret | quote }}}
    env:
      - name: POD_IP
        valueFrom:
          fieldRef: {fieldPath: status.podIP}
      {{- with dig "limits" "memory" "" ($own.resources | default dict) }}
      - name: GOMEMLIMIT
        value: {{ include "splitfold.heap" (include "splitfold.text" .) | quote }}
      {{- end }}
      # Without it each pod would make a key of its own, which nobody knows.
      - name: SPLITFOLD_ADMIN_KEY
        valueFrom:
          secretKeyRef: {name: {{ $secret | quote }}, key: SPLITFOLD_ADMIN_KEY}
      {{- range $flag, $value := $flags }}
      - name: SPLITFOLD_{{ $flag | replace "-" "_" | upper }}
        value: {{ include "splitfold.text" $value | quote }}
      {{- end }}
    {{- if ne $role "maintenance" }}
    ports:
      - {name: web, containerPort: 7420}
    livenessProbe:
      httpGet: {path: /healthz, port: web, scheme: {{ include "splitfold.scheme" $ | upper }}}
      timeoutSeconds: 5
      failureThreshold: 6
    readinessProbe:
      httpGet: {path: /readyz, port: web, scheme: {{ include "splitfold.scheme" $ | upper }}}
      periodSeconds: 5
      timeoutSeconds: 3
    {{- end }}
    {{- if eq $role "api" }}
    # The Service takes a moment to stop sending it requests.
    lifecycle:
      preStop:
        sleep: {seconds: 5}
    {{- end }}
    resources: {{ toJson $own.resources }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts:
      - {name: data, mountPath: /data}
      {{- range $mount, $source := $mounts }}
      {{- if $source }}
      - {name: {{ $mount }}, mountPath: /secrets/{{ $mount }}, readOnly: true}
      {{- end }}
      {{- end }}
volumes:
  - {name: data, emptyDir: {}}
  {{- range $mount, $source := $mounts }}
  {{- if $source }}
  - name: {{ $mount }}
    secret: {secretName: {{ $source | quote }}}
  {{- end }}
  {{- end }}
{{- end }}

{{/* Nine tenths of a quantity of memory, in bytes. The rest is for what Go does not count. */}}
{{- define "splitfold.heap" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $unit := regexFind "[A-Za-z]*$" . }}
{{- mulf (trimSuffix $unit .) (get $units $unit | required (printf "%s is no quantity of memory" .)) 0.9 | int64 }}
{{- end }}
