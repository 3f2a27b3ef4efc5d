"""A worker takes over from an earlier release, on Apache Kafka."""

from offkilter.kafka.delivery import Record, deliver
from offkilter.kafka.model_topic import publish_model
from offkilter.protocol.commands import HEADER
from tests.support import released
from tests.support.command import offkilter
from tests.support.plant import assert_same_events
from tests.support.site import Site


def test_upgraded_worker_closes_open_incidents_under_their_ids(brokers, tmp_path):
    with Site(brokers, released.STARTED, tmp_path, partitions=1) as site:
        cluster, settings, promoted = site.cluster, site.settings, released.promoted_model()
        cluster.ensure_topic(settings.changelog, 1, cleanup_policy="compact")
        entries = released.changelog(settings.group).items()
        deliver(cluster, [Record(settings.changelog, k.encode(), value) for k, value in entries])
        publish_model(cluster, settings, promoted.version, promoted.files)
        header = [(HEADER, settings.group)]
        records = released.input_records()
        deliver(cluster, [Record(settings.input, k, v, 0, header * flag) for k, v, flag in records])
        status = offkilter(
            "asset", "status", "shift", "--brokers", brokers, "--group", settings.group
        )
        assert "open: shift" in status.stdout

        site.start_worker()
        site.wait_until_scored()
        events = site.events()
    assert_same_events(events, released.SEQUEL["events_after"])
    opened = {event["data"]["incident"] for event in released.SEQUEL["events_before"]}
    closed = {e["data"]["incident"] for e in events if e["type"].endswith("closed")}
    assert len(opened & closed) == 6
