# The fields of KEDA's and the Prometheus operator's resources that the chart may use, as their
# references name them. `*` stands for any key.
keda.sh/v1alpha1:
  ScaledObject:
    scaleTargetRef: {name: string}
    minReplicaCount: integer
    maxReplicaCount: integer
    advanced:
      horizontalPodAutoscalerConfig:
        behavior:
          scaleDown:
            stabilizationWindowSeconds: integer
            policies: [{type: string, value: integer, periodSeconds: integer}]
    triggers:
      - type: string
        authenticationRef: {name: string}
        metadata:
          bootstrapServers: string
          consumerGroup: string
          topic: string
          lagThreshold: string
          offsetResetPolicy: string
          excludePersistentLag: string
          version: string
          tls: string
          sasl: string
  TriggerAuthentication:
    secretTargetRef: [{parameter: string, name: string, key: string}]
monitoring.coreos.com/v1:
  ServiceMonitor:
    selector: {matchLabels: {"*": string}}
    endpoints: [{port: string, path: string, interval: string}]
  PrometheusRule:
    groups:
      - name: string
        rules:
          - {alert: string, expr: string, for: string, labels: {"*": string}, annotations: {"*": string}}
