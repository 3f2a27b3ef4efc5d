apiVersion: 1
providers:
  - name: Offkilter
    type: file
    options: {path: /etc/grafana/dashboards}
