"""Readings a second through one backlog, at 1,000 assets and at 100,000."""

import sys

from benchmarks.speed.bench import Bench, peers_python
from benchmarks.speed.consumer import Pace
from benchmarks.speed.fleet import Fleet
from benchmarks.speed.tables import at_least, at_most, row, table

TIMES_THE_PEERS = {"m2n2": 10, "auto": 5}
RIVER_WINDOW = 250  # rows of an asset before its trees give scores


def throughput(bench: Bench) -> None:
    """The worker, the floor and the three peers."""
    python, model, fleet = peers_python(), bench.model("m2n2"), usual_fleet(bench)
    warm = bench.warm_up("m2n2", fleet)
    peers = {
        "Quix Streams, keyed state, `m2n2` graph, exactly once": (python, "quix", warm),
        "Faust, a table, `m2n2` graph, at least once": (python, "stock_faust", warm),
        "River's half-space trees, transactions": (python, "trees", RIVER_WINDOW + fleet.stagger),
    }
    floor = "Floor: consume and decode"
    paces = {}
    table(
        f"A backlog from {fleet.assets:,} assets",
        *("consumer", "readings/s", "CPU µs each", "memory, MB", "events"),
    )
    for name, (runner, script, skipped) in (peers | {floor: (sys.executable, "floor", 0)}).items():
        with bench.script(runner, script, usual_backlog(bench), model) as consumer:
            paces[name] = consumer.pace(fleet.count(skipped), bench.size(16, 2))
        _show(name, paces[name])
    detectors = bench.detectors or TIMES_THE_PEERS
    for detector in detectors:
        _show(f"`offkilter run`, `{detector}`", peak(bench, detector))

    table("Throughput", "detector", "times the fastest peer", "share of the floor")
    for detector in detectors:
        rate, target = peak(bench, detector).rate, TIMES_THE_PEERS.get(detector)
        times, share = rate / max(paces[name].rate for name in peers), rate / paces[floor].rate
        row(
            f"`{detector}`",
            at_least(times, target) if target else f"{times:.2f}",
            at_least(share, 0.5) if detector == "m2n2" else f"{share:.2f}",
        )


def worker(bench: Bench) -> None:
    """The worker alone, on the same backlog."""
    table("The worker", "detector", "readings/s", "CPU µs each", "memory, MB", "events")
    for detector in bench.detectors or TIMES_THE_PEERS:
        _show(f"`{detector}`", peak(bench, detector))


def scale(bench: Bench) -> None:
    """CPU per reading at 100,000 assets, and memory per asset."""
    few, many = usual_fleet(bench), Fleet(bench.size(100_000, 5000), stagger=1)
    for detector in bench.detectors or ["m2n2"]:
        # Every asset is scored for 32 rows, and so adapts once. Partitions do not keep in step.
        skipped = bench.warm_up(detector, many) + 6
        topic = bench.backlog(many, skipped + 34)
        with bench.worker(bench.model(detector), topic) as consumer:
            large = _scoring(consumer.pace(many.count(skipped), seconds=120))
        small = peak(bench, detector)
        table(
            f"`{detector}` in a large fleet",
            *("assets", "readings/s", "CPU µs each", "memory, MB", "events"),
        )
        _show(f"{few.assets:,}", small)
        _show(f"{many.assets:,}", large)
        each = (large.memory - small.memory) / (many.assets - few.assets)
        table(f"Scale, `{detector}`", "CPU per reading, large to small", "memory per asset, KB")
        row(at_most(large.cpu / small.cpu, 2), at_most(each / 1000, 16))


def usual_fleet(bench: Bench) -> Fleet:
    return Fleet(bench.size(1000, 50))


def peak(bench: Bench, detector: str) -> Pace:
    """The worker's pace with the usual fleet, measured once in a run."""
    if detector not in bench.paces:
        fleet = usual_fleet(bench)
        skipped = fleet.count(bench.warm_up(detector, fleet))
        with bench.worker(bench.model(detector), usual_backlog(bench)) as consumer:
            bench.paces[detector] = _scoring(consumer.pace(skipped, bench.size(20, 2)))
    return bench.paces[detector]


def usual_backlog(bench: Bench) -> str:
    return bench.backlog(usual_fleet(bench), bench.size(4000, 10_000))


def _scoring(pace: Pace) -> Pace:
    if not pace.events:
        raise RuntimeError("the worker found none of the faults, so it cannot have been scoring")
    return pace


def _show(name: str, pace: Pace) -> None:
    row(
        name, f"{pace.rate:,.0f}", f"{pace.cpu * 1e6:.1f}", f"{pace.memory / 1e6:,.0f}", pace.events
    )
