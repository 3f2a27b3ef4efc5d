"""Each of the chart's alerts fires for its own fault, and for no other."""

import time

import pytest
import yaml

from tests.support.chart import REQUIRED, render
from tests.support.prometheus import prometheus

MINUTES = 45
BUCKETS = ("1.0", "60.0", "300.0", "+Inf")


def rising(rate):
    return lambda minute: rate * minute


def level(value):
    return lambda minute: value


def latencies(first_bucket):
    return {
        ("offkilter_latency_seconds_bucket", "le", bound): rising(100 * (index >= first_bucket))
        for index, bound in enumerate(BUCKETS)
    }


LAG = ("offkilter_lag_records", "partition", "0")
HEALTHY = {
    ("up",): level(1),
    ("process_start_time_seconds",): level(1),
    ("offkilter_readings_total",): rising(1000),
    ("offkilter_late_readings_total",): rising(1),
    ("offkilter_dead_letters_total",): level(3),
    LAG: lambda minute: 5000 * (minute % 3 == 0),
    **latencies(0),
}
# What both workers show, what only the second shows, and the alerts that follow.
CASES = {
    "healthy": ({}, {}, set()),
    "catching-up": ({LAG: lambda minute: 10**6 - 1000 * minute}, {}, set()),
    "one-down": ({}, {("up",): level(0)}, set()),
    "all-down": ({("up",): level(0)}, {}, {"OffkilterDown"}),
    "crashing": ({}, {("process_start_time_seconds",): rising(1)}, {"OffkilterRestarting"}),
    "stuck": ({}, {LAG: level(5000)}, {"OffkilterBacklog"}),
    "behind": ({}, {LAG: rising(5000)}, {"OffkilterBacklog"}),
    "slow": (latencies(2), {}, {"OffkilterSlow"}),
    "quiet": (
        {("offkilter_readings_total",): level(7), ("offkilter_late_readings_total",): level(0)},
        {},
        {"OffkilterNoReadings"},
    ),
    "garbled": ({}, {("offkilter_dead_letters_total",): rising(1)}, {"OffkilterDeadLetters"}),
    "late": ({("offkilter_late_readings_total",): rising(99)}, {}, {"OffkilterLateReadings"}),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    objects = render(REQUIRED | {"monitoring": {"alerts": True}})
    rules = objects["PrometheusRule", "offkilter"]["spec"]
    (folder / "rules.yaml").write_text(yaml.safe_dump(rules))
    with prometheus(folder, {"rule_files": ["rules.yaml"]}) as server:
        yield server


@pytest.mark.parametrize("case", CASES)
def test_alerts(server, case):
    """Every case is a namespace of one Prometheus, so a rule that looks past its own fails."""
    both, second, expected = CASES[case]
    now = int(time.time())
    for instance, shown in ("first", HEALTHY | both), ("second", HEALTHY | both | second):
        for (name, *label), value in shown.items():
            labels = {"__name__": name, "job": "offkilter", "namespace": case, "instance": instance}
            samples = [(now - 60 * (MINUTES - m), value(m)) for m in range(MINUTES + 1)]
            server.write(labels | dict([label] if label else []), samples)

    def fires(rule):
        query = rule["query"].replace('namespace="plant"', f'namespace="{case}"')
        span = {"start": now - rule["duration"], "end": now, "step": 60}
        found = server.get("query_range", query=query, **span)["result"]
        return any(len(series["values"]) > rule["duration"] // 60 for series in found)

    assert {rule["name"] for rule in server.rules() if fires(rule)} == expected


def test_every_alert_has_a_case(server):
    covered = set().union(*(alerts for *_, alerts in CASES.values()))
    assert {rule["name"] for rule in server.rules()} == covered
