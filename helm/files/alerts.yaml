# These watch the workers. Incidents of the assets are events, not alerts.
groups:
  - name: offkilter
    rules:
      - alert: OffkilterDown
        expr: absent(up{job="offkilter"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Offkilter worker answers, so nothing is scored.

      - alert: OffkilterRestarting
        expr: changes(process_start_time_seconds{job="offkilter"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. The end of its log says why."

      - alert: OffkilterBacklog
        expr: >-
          min_over_time(offkilter_lag_records{job="offkilter"}[10m]) > 1000
          and deriv(offkilter_lag_records{job="offkilter"}[10m]) >= 0
          and offkilter_lag_records{job="offkilter"}
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Partition {{ $labels.partition }} of {{ $labels.topic }} is stuck or falling behind."

      - alert: OffkilterSlow
        expr: >-
          histogram_quantile(0.95,
          sum by (namespace, job, le) (rate(offkilter_latency_seconds_bucket{job="offkilter"}[5m]))) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Readings wait more than a minute to be scored.

      - alert: OffkilterNoReadings
        expr: sum by (namespace, job) (rate(offkilter_readings_total{job="offkilter"}[15m])) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The workers have taken in no reading for a quarter of an hour or more.

      - alert: OffkilterDeadLetters
        expr: sum by (namespace, job) (increase(offkilter_dead_letters_total{job="offkilter"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Some records cannot be scored. The reason header of each dead letter says why.

      - alert: OffkilterLateReadings
        expr: >-
          sum by (namespace, job) (rate(offkilter_late_readings_total{job="offkilter"}[15m]))
          > 0.05 * sum by (namespace, job) (rate(offkilter_readings_total{job="offkilter"}[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of readings come too late. Check the senders' clocks, or raise --grace-seconds.
