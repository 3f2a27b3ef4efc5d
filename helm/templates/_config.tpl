{{/* Each command's --config file. */}}

{{- define "offkilter.config.worker" -}}
{{- $kafka := .Values.kafka -}}
{{- $own := dict "model" .Values.model.uri "input" (include "offkilter.inputs" . | splitList ",") "output" $kafka.output "group" $kafka.group -}}
{{- $own = merge $own (dict "device" (ternary "cuda" "cpu" .Values.gpu.enabled) "log-format" .Values.logFormat) -}}
{{- $own = merge $own (dict "http-host" "0.0.0.0" "http-port" 8080) (include "offkilter.connection" . | fromYaml) -}}
{{- include "offkilter.withOptions" (list $own .Values.options) -}}
{{- end }}

{{/* The console has no login, so it listens on the pod's loopback alone. */}}
{{- define "offkilter.config.console" -}}
{{- $own := dict "topic" .Values.kafka.output "group" .Values.kafka.group "host" "127.0.0.1" "port" 8050 -}}
{{- $own = merge $own (include "offkilter.connection" . | fromYaml) -}}
{{- include "offkilter.withOptions" (list $own .Values.console.options) -}}
{{- end }}

{{- define "offkilter.config.training" -}}
{{- $own := dict "out" (required "training.out must say where to write the model" .Values.training.out) -}}
{{- include "offkilter.withOptions" (list $own .Values.training.options) -}}
{{- end }}

{{/* Takes (list OWN FREE). A free option may not undo one that the probes or KEDA rely on. */}}
{{- define "offkilter.withOptions" -}}
{{- $all := first . -}}
{{- range $name, $value := last . -}}
  {{- if hasKey $all $name -}}
    {{- fail (printf "the chart sets the option %s itself: use its value in values.yaml" $name) -}}
  {{- end -}}
  {{- $_ := set $all $name $value -}}
{{- end -}}
{{- toYaml $all -}}
{{- end }}

{{- define "offkilter.inputs" -}}
{{- join "," .Values.kafka.input | nospace -}}
{{- end }}

{{- define "offkilter.connection" -}}
brokers: {{ .Values.kafka.brokers | quote }}
{{- with .Values.kafka.tls }}
tls: {{ or .enabled (ne .caSecret "") (ne .clientSecret "") }}
{{- if .caSecret }}
tls-ca: /etc/offkilter/ca.crt
{{- end }}
{{- if .clientSecret }}
tls-cert: /etc/offkilter/tls.crt
tls-key: /etc/offkilter/tls.key
{{- end }}
{{- end }}
{{- with .Values.kafka.sasl }}
{{- if ne (empty .mechanism) (empty .existingSecret) }}
  {{- fail "kafka.sasl.mechanism and kafka.sasl.existingSecret go together: give both" }}
{{- end }}
{{- if .mechanism }}
sasl-mechanism: {{ .mechanism }}
sasl-password-file: /etc/offkilter/password
{{- end }}
{{- with .tokenUrl }}
oauth-token-url: {{ quote . }}
{{- end }}
{{- with .scope }}
oauth-scope: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}
