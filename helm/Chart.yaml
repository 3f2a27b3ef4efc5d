apiVersion: v2
name: offkilter
description: Anomaly detection for sensor streams on Kafka
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
