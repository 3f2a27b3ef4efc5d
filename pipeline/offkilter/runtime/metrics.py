"""What the worker tells Prometheus. No metric has a label per asset or sensor."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)

READINGS = Counter("offkilter_readings", "Readings taken in")
LATE = Counter("offkilter_late_readings", "Readings set aside for their time")
REPEATED = Counter("offkilter_repeated_readings", "Readings dropped as repeats")
UNUSED = Counter("offkilter_unused_records", "Records with no value of any model's sensors")
DEAD_LETTERS = Counter("offkilter_dead_letters", "Records sent to the dead-letter topic")
ADAPTATION = Counter("offkilter_adaptation_steps", "Adaptation steps", ["outcome"])
STEPS_TAKEN, STEPS_REFUSED = ADAPTATION.labels("taken"), ADAPTATION.labels("refused")

LAG = Gauge("offkilter_lag_records", "Records not yet read", ["topic", "partition"])
ASSETS = Gauge("offkilter_assets", "Assets in memory")
OPEN_INCIDENTS = Gauge("offkilter_open_incidents", "Incidents that are open", ["kind"])
MODEL = Gauge("offkilter_model_info", "1 for each model in use", ["detector", "version"])

LATENCY = Histogram(
    "offkilter_latency_seconds",
    "From the Kafka timestamp of a fetch's oldest record until it is scored",
    buckets=_SECONDS,
)
RECOVERY = Histogram(
    "offkilter_recovery_seconds",
    "From being given a partition until its state is restored",
    buckets=_SECONDS,
)
