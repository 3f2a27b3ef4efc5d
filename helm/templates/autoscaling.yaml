{{- if .Values.autoscaling.enabled }}
{{- $scaling := .Values.autoscaling }}
{{- $kafka := .Values.kafka }}
{{- $name := include "offkilter.name" . }}
{{- $secrets := or $kafka.sasl.existingSecret $kafka.tls.caSecret $kafka.tls.clientSecret }}
{{- $mechanisms := dict "" "none" "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512" "OAUTHBEARER" "oauthbearer" }}
{{- $topics := include "offkilter.inputs" . | splitList "," }}
{{- /* Re-keying passes the input on at once, and the backlog gathers behind it. */}}
{{- if or (gt (len $topics) 1) (eq (toString .Values.options.rekey) "true") }}
  {{- $topics = append $topics (print $kafka.group "-rekeyed") }}
{{- end }}
{{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) }}
  {{- fail "autoscaling.minReplicas must not exceed autoscaling.maxReplicas" }}
{{- end }}
{{- if and (eq $kafka.sasl.mechanism "OAUTHBEARER") (not $kafka.sasl.tokenUrl) }}
  {{- fail "KEDA cannot log in with a bare token: set kafka.sasl.tokenUrl" }}
{{- end }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "offkilter.metadata" . | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ $name }}
  minReplicaCount: {{ $scaling.minReplicas }}
  maxReplicaCount: {{ $scaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:  # slowly, since each change moves state
          stabilizationWindowSeconds: {{ $scaling.scaleDownSeconds }}
          policies:
            - {type: Pods, value: 1, periodSeconds: 300}
  triggers:
    {{- range $topics }}
    - type: kafka
      metadata:
        bootstrapServers: {{ quote $kafka.brokers }}
        consumerGroup: {{ quote $kafka.group }}
        topic: {{ quote . }}
        lagThreshold: {{ int64 $scaling.lagThreshold | quote }}
        offsetResetPolicy: earliest  # as the worker does
        excludePersistentLag: "true"  # more workers do not help a stuck partition
        version: 2.1.0  # the oldest protocol that Kafka 4 speaks
        tls: {{ (include "offkilter.connection" $ | fromYaml).tls | ternary "enable" "disable" }}
        sasl: {{ get $mechanisms $kafka.sasl.mechanism }}
      {{- if $secrets }}
      authenticationRef:
        name: {{ $name }}
      {{- end }}
    {{- end }}
{{- if $secrets }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "offkilter.metadata" . | nindent 2 }}
spec:
  secretTargetRef:
    {{- with $kafka.sasl.existingSecret }}
    - {parameter: username, name: {{ quote . }}, key: username}
    - {parameter: password, name: {{ quote . }}, key: password}
    {{- end }}
    {{- with $kafka.tls.caSecret }}
    - {parameter: ca, name: {{ quote . }}, key: ca.crt}
    {{- end }}
    {{- with $kafka.tls.clientSecret }}
    - {parameter: cert, name: {{ quote . }}, key: tls.crt}
    - {parameter: key, name: {{ quote . }}, key: tls.key}
    {{- end }}
    {{- if $kafka.sasl.tokenUrl }}
    - {parameter: oauthTokenEndpointUri, name: {{ $name }}-oauth, key: url}
    {{- if $kafka.sasl.scope }}
    - {parameter: scopes, name: {{ $name }}-oauth, key: scopes}
    {{- end }}
---
# Neither is secret, but KEDA takes them only as authentication parameters.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-oauth
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "offkilter.labels" (list . "worker") | nindent 4 }}
data:
  url: {{ b64enc $kafka.sasl.tokenUrl | quote }}
  scopes: {{ replace " " "," $kafka.sasl.scope | b64enc | quote }}
    {{- end }}
{{- end }}
{{- end }}
