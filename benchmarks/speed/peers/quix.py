"""Quix Streams: each asset's window in keyed state, stored as bytes, with exactly-once on."""

import sys

from quixstreams import Application, State
from windows import Scorer


def main(brokers: str, topic: str, group: str, model: str) -> None:
    scorer = Scorer(model)
    app = Application(
        brokers,
        consumer_group=group,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        state_dir=f"{group}-state",
        consumer_extra_config={"fetch.queue.backoff.ms": 10},  # or it may idle for a second
    )

    def is_anomalous(reading: dict, state: State) -> bool:
        window = scorer.slide(state.get_bytes("window", b""), reading["values"])
        state.set_bytes("window", window)
        return scorer.is_anomalous(window)

    readings = app.dataframe(app.topic(topic))
    readings.filter(is_anomalous, stateful=True).to_topic(app.topic(f"{group}-events"))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
