"""The console on Kafka."""

import re
import signal
from contextlib import ExitStack
from urllib.request import urlopen

from offkilter.console.board import Board
from offkilter.console.feeds import feeding
from offkilter.kafka.embedded import embedded_cluster
from offkilter.runtime.settings import WorkerSettings
from tests.support.console import running, wait_for_page
from tests.support.plant import add, pump
from tests.support.published import event, trace
from tests.support.waiting import wait_until


def test_it_waits_for_a_worker_and_then_shows_its_incident_with_plots(site):
    settings = site.settings
    options = ["--brokers", site.cluster.brokers, "--topic", settings.output, "--port", 0]
    with running("console", *options, "--group", settings.group) as (console, address):
        wait_for_page(address, f"Waiting for {settings.output}")
        assert not site.cluster.partitions(settings.output)  # it has made none

        site.replay(add(pump(400, asset="hot"), "temp", 35, 200).vstack(pump(400, 1, "well")))
        site.start_worker("--checkpoint-seconds", 0.2)
        page = wait_for_page(address, "(1) Offkilter", "line expected", "<b>2</b> scoring")
        assert ">hot</a>" in page
        assert re.search('<figcaption><span class="name">(.*?)<', page)[1] == "temp"
        assert urlopen(f"{address}/healthz").status == 200
        console.send_signal(signal.SIGINT)
        assert console.wait(60) == 0


def test_it_skips_foreign_records_and_says_when_kafka_has_gone(monkeypatch):
    monkeypatch.setattr("offkilter.console.feeds._CHECK_SECONDS", 0.1)
    monkeypatch.setattr("offkilter.console.feeds._ANSWER_SECONDS", 0.5)
    monkeypatch.setattr("offkilter.kafka.cluster._CONTACT_SECONDS", [0.5])
    board, settings = Board(), WorkerSettings()
    with ExitStack() as broker:
        cluster = broker.enter_context(embedded_cluster(settings.topics))
        records = {settings.output: event("a"), settings.traces: trace("a anomaly 100", range(9))}
        producer = cluster.producer()
        for topic, record in records.items():
            for value in None, b"foreign", record:
                producer.produce(topic, value, b"a")
        assert producer.flush(60) == 0
        with feeding(board, cluster, settings) as broken:
            wait_until(lambda: board.rows("a anomaly 100").sensors, "the trace")
            wait_until(lambda: board.snapshot().open and not board.notices(), "the event")
            broker.close()
            wait_until(lambda: "check --brokers" in str(board.notices()), "a notice")
            assert board.report("a anomaly 100")
            assert not broken()
