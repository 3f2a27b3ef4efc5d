# values.schema.json describes each value, and refuses any other.

kafka:
  brokers: ""  # required
  input: [sensor-readings]
  output: anomaly-events
  group: offkilter
  tls:
    enabled: false
    caSecret: ""      # holds ca.crt
    clientSecret: ""  # holds tls.crt and tls.key
  sasl:
    mechanism: ""
    existingSecret: ""  # holds username and password
    tokenUrl: ""
    scope: ""

model:
  uri: ""  # required
  existingSecret: ""  # its keys become variables, such as AWS_ACCESS_KEY_ID

# Any other option of `offkilter run`, such as `grace-seconds: 5`.
options: {}
logFormat: json

image:
  repository: offkilter
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 1
resources:
  requests: {cpu: "1", memory: 1Gi}
  limits: {memory: 2Gi}
startupSeconds: 600

gpu:
  enabled: false
  resource: nvidia.com/gpu
  runtimeClassName: ""
  nodeSelector: {}

autoscaling:
  enabled: false
  minReplicas: 1
  maxReplicas: 6
  lagThreshold: 500000
  scaleDownSeconds: 900

disruptionBudget:
  enabled: true

monitoring:
  serviceMonitor: false
  alerts: false
  dashboard: false
  labels: {}

console:
  enabled: false
  options: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

training:
  enabled: false
  existingClaim: ""  # mounted at /data
  data: []
  out: ""
  options: {}
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {memory: 8Gi}

# For every pod of the chart.
serviceAccount:
  annotations: {}
user: 65532
env: {}
volumes: []
volumeMounts: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
