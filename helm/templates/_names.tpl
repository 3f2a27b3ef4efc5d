{{/* Short enough for a suffix, within the 63 characters of a label. */}}
{{- define "offkilter.name" -}}
{{- $release := .Release.Name -}}
{{- ternary $release (print $release "-offkilter") (contains "offkilter" $release) | trunc 48 | trimSuffix "-" -}}
{{- end }}

{{/* These take (list $ COMPONENT). */}}
{{- define "offkilter.selector" -}}
app.kubernetes.io/name: offkilter
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "offkilter.labels" -}}
{{ include "offkilter.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* The metadata of an object that belongs to the worker and has the release's name. */}}
{{- define "offkilter.metadata" -}}
name: {{ include "offkilter.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "offkilter.labels" (list . "worker") | nindent 2 }}
{{- end }}
