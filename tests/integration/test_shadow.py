"""A candidate beside the live model, as docs/operations.md describes it, on Apache Kafka."""

import json
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from tests.support.broker import free_port
from tests.support.command import offkilter
from tests.support.plant import add, assert_same_events, pump, records
from tests.support.site import Site
from tests.support.waiting import wait_until


def metrics(port):
    text = urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def test_shadow_sees_every_reading_and_disturbs_nothing(site, model, candidate, tmp_path):
    frame, port = add(add(pump(600), "flow", -12, 150, 200), "temp", 35, 500), free_port()
    (tmp_path / "shadow").mkdir()
    candidate.save(tmp_path / "candidate")
    with Site(site.cluster.brokers, tmp_path / "candidate", tmp_path / "shadow") as shadow:
        shadow.read_input_of(site)
        scores = f"{shadow.settings.group}-scores"
        site.start_worker()
        shadow.start_worker("--scores-topic", scores, "--http-port", port)
        site.replay(frame[:400])
        site.wait_until_scored()
        live = "--brokers", site.cluster.brokers, "--group", site.settings.group
        offkilter("asset", "mute", "pump-1", *live)
        site.produce([*records(frame[400:]), *records(frame[-1:]), *records(frame[:1])])
        site.produce(records(frame[:3].select("asset", "time", other=1.0)))
        site.wait_until_scored()
        shadow.wait_until_scored()

        *incidents, muted = site.events()
        assert muted["type"] == "offkilter.asset.muted"
        assert_same_events(incidents, model.backtest(frame[:400]).events)
        wanted = candidate.backtest(frame)
        assert_same_events(shadow.events(), wanted.events)
        rows = [json.loads(message.value()) for message in shadow.records(scores)]
        assert [row["anomaly"] for row in rows] == wanted.scores["anomaly"].to_list()

        counts = {
            ("offkilter_readings_total",): 602,
            ("offkilter_repeated_readings_total",): 1,
            ("offkilter_late_readings_total",): 1,
            ("offkilter_dead_letters_total",): 1,
            ("offkilter_unused_records_total",): 3,
            ("offkilter_assets",): 1,
            ("offkilter_open_incidents", "anomaly"): 1,
            ("offkilter_model_info", "baseline", candidate.trained.version): 1,
        }
        wait_until(lambda: counts.items() <= metrics(port).items(), "the metrics to be right")
        assert "had none of the sensors 'temp'" in shadow.log.read_text()
