{{- $name := include "splitfold.name" . }}
{{- $secret := required "secret is required" .Values.secret }}
{{- $mounts := dict "tls" .Values.tls.secret "kafka-ca" .Values.kafka.caSecret "kafka" .Values.kafka.certificateSecret }}
{{- range $role, $own := .Values.roles }}
{{- $flags := include "splitfold.settings" $ | fromJson }}
{{- range $settings := list $.Values.settings $own.settings (dict "roles" $role) }}
{{- range $flag, $value := $settings }}{{ $_ := set $flags $flag $value }}{{ end }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $role }}
  labels:
    {{- include "splitfold.selector" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
spec:
  {{- if not $.Values.autoscaling.enabled }}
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
              {{- include "splitfold.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $role }}
      containers:
        - name: splitfold
          image: "{{ required "image.repository is required" $.Values.image.repository }}:{{ required "image.tag is required" $.Values.image.tag }}"
          args: [serve]
          envFrom:
            - secretRef: {name: {{ $secret | quote }}}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            # Without it each pod would make a key of its own, which nobody knows.
            - name: SPLITFOLD_ADMIN_KEY
              valueFrom:
                secretKeyRef: {name: {{ $secret | quote }}, key: SPLITFOLD_ADMIN_KEY}
            {{- range $flag, $value := $flags }}
            - name: SPLITFOLD_{{ $flag | replace "-" "_" | upper }}
              value: {{ include "splitfold.text" $value | quote }}
            {{- end }}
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
