"""How fast one core decodes each shape in the manual: python -m benchmarks.shapes"""

import time

import numpy as np

from offkilter.formats.decoders import decoder
from offkilter.worker.memory import collect_seldom
from tests.support.registry import schema_registry
from tests.support.shapes import documented_shape, manual, producer

SENSORS = [f"sensor_{number}" for number in range(8)]
ROWS, ASSETS, REPEATS = 2000, 100, 9


def main():
    rows = np.random.default_rng(0).normal(50, 10, (ROWS, len(SENSORS))).round(3).tolist()
    print(f"{len(SENSORS)} sensors; the median of {REPEATS} batches of {ROWS} rows, by CPU time\n")
    print("| Shape | Bytes | Records/s | Values/s |\n|---|--:|--:|--:|")
    with schema_registry() as registry:
        for title in manual():
            write = producer(title, registry.url)
            records = [
                record
                for row, values in enumerate(rows)
                for record in write(
                    f"pump-{row % ASSETS}",
                    1_767_225_600_000 + row // ASSETS * 1000,
                    dict(zip(SENSORS, values, strict=True)),
                )
            ]
            decode = decoder(documented_shape(title, registry.url), SENSORS)
            assert len(decode(records).samples.value) == ROWS * len(SENSORS)
            collect_seldom()  # as the worker does
            seconds = np.median([_seconds(decode, records) for _ in range(REPEATS)])
            size = np.mean([len(record.value) for record in records])
            rates = len(records) / seconds, ROWS * len(SENSORS) / seconds
            print(f"| {title} | {size:.0f} |", *(f"{round(rate, -3):,.0f} |" for rate in rates))


def _seconds(decode, records):
    began = time.process_time()
    decode(records)
    return time.process_time() - began


if __name__ == "__main__":
    main()
