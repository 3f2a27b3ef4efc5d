{{- $monitoring := .Values.monitoring }}
{{- $name := include "offkilter.name" . }}
{{- $metadata := merge (include "offkilter.metadata" . | fromYaml) (dict "labels" $monitoring.labels) }}

{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "offkilter.selector" (list . "worker") | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: 15s}
{{- end }}

{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- /* The operator names a job after its Service. */}}
  {{- $scope := printf "job=%q, namespace=%q" $name .Release.Namespace }}
  {{- .Files.Get "files/alerts.yaml" | replace `job="offkilter"` $scope | nindent 2 }}
{{- end }}

{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (dict "name" (print $name "-dashboard") "labels" (dict "grafana_dashboard" "1")) $metadata | toYaml | nindent 2 }}
data:
  offkilter.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
