"""python -m benchmarks.speed [PART...]: prints Markdown tables. Needs Linux."""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from importlib import resources
from pathlib import Path

from benchmarks.speed import backtest, changelog, files, gpu, latency, throughput, wide
from benchmarks.speed.bench import Bench
from benchmarks.speed.tables import hardware
from offkilter.engine.score.sessions import Graph
from offkilter.errors import InputError
from offkilter.kafka.cluster import Cluster
from tests.support.broker import apache_kafka

ANY_GRAPH = resources.files("offkilter.demo") / "model" / "score.onnx"
GROUPS = {
    "targets": [
        throughput.throughput,
        latency.latency,
        throughput.scale,
        changelog.changelog,
        backtest.backtest,
    ],
    "wide": [
        wide.detectors,
        wide.sensors,
        wide.assets,
        wide.options,
        wide.recovery,
        wide.startup,
        files.files,
    ],
}
PARTS = {
    part.__name__: part
    for part in [*GROUPS["targets"], *GROUPS["wide"], throughput.worker, gpu.gpu]
}


def parse() -> argparse.Namespace:
    lines = [f"  {name:<12}{part.__doc__}" for name, part in PARTS.items()]
    lines += [f"  {name:<12}{', '.join(p.__name__ for p in ps)}" for name, ps in GROUPS.items()]
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(["parts:", *lines]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", default=["targets"], metavar="PART", help="default: targets")
    add("--device", choices=["auto", "cpu", "cuda"], default="cpu", help="of Offkilter's graphs")
    add("--detector", action="append", help="in place of each part's own; may be repeated")
    add("--brokers", help="a running Apache Kafka, in place of a new one")
    add("--keep", type=Path, help="a folder that keeps models, logs and backlogs between runs")
    add("--load", type=float, help="readings a second for `latency`, in place of half the peak")
    add("--quick", action="store_true", help="small and short: it shows only that the parts run")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*PARTS, *GROUPS}:
        parser.error(f"no such part: {', '.join(sorted(unknown))}; see --help")
    try:
        options.device = Graph(ANY_GRAPH.read_bytes(), options.device).device
    except InputError as error:
        parser.error(str(error))
    return options


def main() -> None:
    options = parse()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # the peers inherit it
    parts = [part for name in options.parts for part in GROUPS.get(name) or [PARTS[name]]]
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        needs_broker = parts != [gpu.gpu]
        brokers = options.brokers or (stack.enter_context(apache_kafka()) if needs_broker else "")
        bench = Bench(
            Cluster(brokers),
            folder.resolve(),
            keep=bool(options.keep),
            device=options.device,
            quick=options.quick,
            detectors=options.detector,
            load=options.load,
        )
        if options.brokers:
            stack.callback(bench.delete_topics)
        print(hardware(options.device) + ". A quick run: its figures mean little" * options.quick)
        for part in parts:
            began = time.monotonic()
            part(bench)
            print(f"{part.__name__} took {time.monotonic() - began:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
