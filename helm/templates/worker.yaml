{{- define "offkilter.worker" -}}
{{- $gpu := .Values.gpu -}}
{{- $resources := deepCopy .Values.resources -}}
{{- if $gpu.enabled }}
{{- $resources = merge $resources (dict "limits" (dict $gpu.resource 1)) }}
image: -gpu
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
{{- end }}
pod:
  terminationGracePeriodSeconds: 60
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "offkilter.selector" (list . "worker") | nindent 10 }}
  {{- if $gpu.enabled }}
  nodeSelector: {{ toJson $gpu.nodeSelector }}
  {{- with $gpu.runtimeClassName }}
  runtimeClassName: {{ quote . }}
  {{- end }}
  {{- end }}
container:
  args: [run, --config, /etc/offkilter/config.yaml]
  ports:
    - {name: http, containerPort: 8080}
  resources: {{ toJson $resources }}
  startupProbe:
    httpGet: {path: /readyz, port: http}
    periodSeconds: 5
    timeoutSeconds: 5
    failureThreshold: {{ div .Values.startupSeconds 5 }}
  readinessProbe:
    httpGet: {path: /readyz, port: http}
    periodSeconds: 10
    timeoutSeconds: 5
  livenessProbe:
    httpGet: {path: /healthz, port: http}
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 6
{{- end -}}

apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "offkilter.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  progressDeadlineSeconds: {{ add .Values.startupSeconds 300 }}
  strategy:
    type: RollingUpdate
    {{- if .Values.gpu.enabled }}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}  # there may be no spare GPU
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "offkilter.selector" (list . "worker") | nindent 6 }}
  template:
    {{- include "offkilter.pod" (list . "worker" (include "offkilter.worker" . | fromYaml)) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "offkilter.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  ports:
    - {name: http, port: 8080, targetPort: http}
  selector:
    {{- include "offkilter.selector" (list . "worker") | nindent 4 }}
{{- if .Values.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "offkilter.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "offkilter.selector" (list . "worker") | nindent 6 }}
{{- end }}
