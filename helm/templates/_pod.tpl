{{/*
The pod template that the worker, the console and training share, under the restricted policy.
Takes (list $ COMPONENT OWN), where OWN is a map with the component's own `pod` and `container`
fields, its `image` suffix and its `volumes`, `volumeMounts` and `tolerations`.
*/}}
{{- define "offkilter.pod" -}}
{{- $root := index . 0 -}}
{{- $component := index . 1 -}}
{{- $own := index . 2 -}}
{{- $values := $root.Values -}}
{{- $usesKafka := ne $component "training" -}}
metadata:
  labels:
    {{- merge (include "offkilter.labels" (list $root $component) | fromYaml) $values.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- $checksum := include (print "offkilter.config." $component) $root | sha256sum }}
    {{- merge (dict "checksum/config" $checksum) $values.podAnnotations | toYaml | nindent 4 }}
spec:
  {{- merge (default dict $own.pod) (pick $values "nodeSelector" "affinity") | toYaml | nindent 2 }}
  {{- with concat $values.tolerations (default list $own.tolerations) }}
  tolerations: {{ toJson . }}
  {{- end }}
  serviceAccountName: {{ include "offkilter.name" $root }}
  automountServiceAccountToken: false
  enableServiceLinks: false  # a Service named offkilter would set OFFKILTER_PORT
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    {{- with $values.user }}
    runAsUser: {{ int64 . }}
    runAsGroup: {{ int64 . }}
    fsGroup: {{ int64 . }}
    {{- end }}
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: {{ $component }}
      image: {{ print $values.image.repository ":" ($values.image.tag | default $root.Chart.AppVersion) (default "" $own.image) | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      {{- toYaml $own.container | nindent 6 }}
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      {{- $login := and $usesKafka $values.kafka.sasl.mechanism }}
      {{- if or $login $values.env }}
      env:
        {{- if $login }}
        - name: OFFKILTER_SASL_USERNAME
          valueFrom:
            secretKeyRef:
              name: {{ quote $values.kafka.sasl.existingSecret }}
              key: username
              optional: true  # a bare token has none
        {{- end }}
        {{- range $name, $value := $values.env }}
        - {name: {{ quote $name }}, value: {{ quote $value }}}
        {{- end }}
      {{- end }}
      {{- if and $values.model.existingSecret (ne $component "console") }}
      envFrom:
        - secretRef: {name: {{ quote $values.model.existingSecret }}}
      {{- end }}
      volumeMounts:
        - {name: config, mountPath: /etc/offkilter, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        {{- range concat $values.volumeMounts (default list $own.volumeMounts) }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    - name: config
      projected:
        sources:
          - configMap:
              name: {{ include "offkilter.name" $root }}
              items: [{key: {{ $component }}.yaml, path: config.yaml}]
          {{- if $usesKafka }}
          {{- with $values.kafka.tls.caSecret }}
          - secret: {name: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
          {{- end }}
          {{- with $values.kafka.tls.clientSecret }}
          - secret: {name: {{ quote . }}, items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]}
          {{- end }}
          {{- with $values.kafka.sasl.existingSecret }}
          - secret: {name: {{ quote . }}, items: [{key: password, path: password}]}
          {{- end }}
          {{- end }}
    - {name: tmp, emptyDir: {}}
    {{- range concat $values.volumes (default list $own.volumes) }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
