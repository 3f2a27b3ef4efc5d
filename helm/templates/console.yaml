{{- define "offkilter.console" -}}
container:
  args: [console, --config, /etc/offkilter/config.yaml]
  resources: {{ toJson .Values.console.resources }}
  livenessProbe:
    exec:  # the kubelet cannot reach the pod's loopback
      command: [python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8050/healthz')"]
    initialDelaySeconds: 30
    periodSeconds: 30
    timeoutSeconds: 10
{{- end -}}

{{- if .Values.console.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "offkilter.name" . }}-console
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "offkilter.labels" (list . "console") | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "offkilter.selector" (list . "console") | nindent 6 }}
  template:
    {{- include "offkilter.pod" (list . "console" (include "offkilter.console" . | fromYaml)) | nindent 4 }}
{{- end }}
