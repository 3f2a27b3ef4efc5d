{{- define "offkilter.training" -}}
{{- $training := .Values.training -}}
{{- if not $training.data }}
  {{- fail "training.data must list the files to train on" }}
{{- end -}}
image: -train
pod:
  restartPolicy: Never
container:
  args: {{ concat (list "train" "--config" "/etc/offkilter/config.yaml") $training.data | toJson }}
  resources: {{ toJson $training.resources }}
{{- with $training.existingClaim }}
volumes:
  - {name: data, persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: true}}
volumeMounts:
  - {name: data, mountPath: /data, readOnly: true}
{{- end }}
{{- end -}}

{{- if .Values.training.enabled }}
{{- $pod := include "offkilter.pod" (list . "training" (include "offkilter.training" . | fromYaml)) }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job's pod cannot be changed, so another pod makes another Job.
  name: {{ include "offkilter.name" . }}-train-{{ sha256sum $pod | trunc 8 }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "offkilter.labels" (list . "training") | nindent 4 }}
spec:
  backoffLimit: 1
  template:
    {{- $pod | nindent 4 }}
{{- end }}
