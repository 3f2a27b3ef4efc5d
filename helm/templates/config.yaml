apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "offkilter.metadata" . | nindent 2 }}
data:
  worker.yaml: |
    {{- include "offkilter.config.worker" . | nindent 4 }}
  {{- if .Values.console.enabled }}
  console.yaml: |
    {{- include "offkilter.config.console" . | nindent 4 }}
  {{- end }}
  {{- if .Values.training.enabled }}
  training.yaml: |
    {{- include "offkilter.config.training" . | nindent 4 }}
  {{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "offkilter.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
