"""The batch size at which a GPU beats one CPU core, copies to and from it included."""

import timeit

import numpy as np

import offkilter
from benchmarks.speed.bench import Bench
from benchmarks.speed.tables import at_least, row, table
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.score.sessions import Graph

SENSORS = 100


def gpu(bench: Bench) -> None:
    """One call of a detector's graph on --device, by batch size, against one CPU core."""
    for detector in bench.detectors or ["gdn", "srnn-sf"]:
        trained = offkilter.load(bench.model(detector, SENSORS, epochs=1)).trained
        core = Graph(trained.graphs["score"], "cpu")
        rival = Graph(trained.graphs["score"], bench.device, bound=True)
        table(
            f"`{detector}` at {SENSORS} sensors: one new row from each asset in a call",
            *("assets", "one core, rows/s", f"{rival.device}, rows/s", "ratio"),
        )
        best, rates = 0.0, {}
        for assets in _batch_sizes(rival):
            # The engine splits a larger batch for the CPU, so its best so far stands for those.
            if assets in _batch_sizes(core):
                best = max(best, _rate(bench, core, trained, assets))
            rates[assets] = rate = _rate(bench, rival, trained, assets)
            row(f"{assets:,}", f"{best:,.0f}", f"{rate:,.0f}", f"{rate / best:.2f}")
        wins = next((f"{assets:,}" for assets, rate in rates.items() if rate > best), "never")
        table(f"`{detector}` on {rival.device}", "beats a core's best from", "best, times a core's")
        row(wins, at_least(max(rates.values()) / best, 10))


def _batch_sizes(graph: Graph) -> list[int]:
    """Up to the largest that the engine would give it."""
    most = min(graph.max_rows, graph.max_values // SENSORS)
    return [2**power for power in range(most.bit_length())]


def _rate(bench: Bench, graph: Graph, trained: ModelArtifact, assets: int) -> float:
    shape = assets, trained.window.history_rows + 1, SENSORS
    given = {
        "rows": np.random.default_rng(0).standard_normal(shape, np.float32),
        "weights": np.tile(trained.stats.weights, (assets, 1)),
        "memory": np.tile(trained.stats.memory, (assets, 1)),
    }
    timer = timeit.Timer(lambda: graph(given))
    timer.timeit(1)  # the first call of a shape allocates
    calls = max(2, int(bench.size(0.5, 0.02) / timer.timeit(1)))
    return assets * calls / timer.timeit(calls)
