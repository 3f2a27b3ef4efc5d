"""Strikes two workers on Apache Kafka with fault after fault, and compares them with a backtest.

python -m benchmarks.soak [--faults N] [--session-seconds S]
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import redirect_stdout
from pathlib import Path

import offkilter
from tests.fixtures import MODEL
from tests.support.broker import Nodes
from tests.support.feed import PUMPS, Feed
from tests.support.moments import aborted_events, freeze_in_mid_commit, thaw
from tests.support.site import Site, megabytes
from tests.support.waiting import wait_until

PARTITIONS = 4
# Those that start no process are cheap, and so are drawn more often.
SHARES = {
    "kill_in_mid_commit": 5,
    "kill_at_random": 4,
    "terminate": 2,
    "freeze_past_timeout": 8,
    "fence": 35,
    "refuse_sends": 45,
    "kill_broker": 1,
}


class Faults:
    """Each fault returns the seconds until all readings sent by then were scored and committed.

    One worker is never ended, so that a leak would show in it.
    """

    def __init__(self, site: Site, kafka: Nodes, rng: random.Random, session: float) -> None:
        self._site, self._kafka, self._rng = site, kafka, rng
        self._options = ("--session-seconds", session, "--checkpoint-seconds", 5)
        self.veteran = site.start_worker(*self._options)
        self._hire()

    def strike(self, kind: str) -> float:
        seconds: float = getattr(self, kind)()
        assert self.veteran.poll() is None, "a worker has ended by itself"
        assert self._mortal.poll() is None, "a worker has ended by itself"
        return seconds

    def kill_in_mid_commit(self) -> float:
        freeze_in_mid_commit(self._site, self._rng, self._mortal)
        self._mortal.kill()
        # Its heartbeats stopped when it was frozen, so this is a little short of a failover.
        return self._replace_mortal()

    def kill_at_random(self) -> float:
        time.sleep(self._rng.uniform(0, 1))
        self._mortal.kill()
        return self._replace_mortal()

    def terminate(self) -> float:
        time.sleep(self._rng.uniform(0, 1))
        self._mortal.terminate()
        return self._replace_mortal()

    def freeze_past_timeout(self) -> float:
        victim = self._rng.choice([self.veteran, self._mortal])
        freeze_in_mid_commit(self._site, self._rng, victim)
        seconds = self._recovery()
        thaw(victim)
        self._settle()
        return seconds

    def fence(self) -> float:
        """As a worker does that froze just after its assignment, and wakes too late."""
        site = self._site
        name = f"{site.settings.group}-{self._rng.choice(site.partitions)}"
        site.cluster.producer({"transactional.id": name}).init_transactions(60)
        return self._recovery()

    def refuse_sends(self) -> float:
        site, before = self._site, self._site.refusals()
        with site.refusing(self._rng.choice([site.settings.output, site.settings.changelog])):
            wait_until(lambda: site.refusals() > before, "a refusal")
        return self._recovery()

    def kill_broker(self) -> float:
        freeze_in_mid_commit(self._site, self._rng, self.veteran, self._mortal)
        self._kafka.kill(1)
        thaw(self.veteran, self._mortal)
        self._kafka.start(1)
        seconds = self._recovery()
        self._settle()
        return seconds

    def _recovery(self) -> float:
        began = time.monotonic()
        time.sleep(0.2)  # so that every partition has readings from after the fault
        self._site.wait_until_scored()
        return time.monotonic() - began

    def _replace_mortal(self) -> float:
        seconds = self._recovery()
        assert self._mortal.wait(60) in (0, -9)
        self._hire()
        return seconds

    def _hire(self) -> None:
        self._mortal = self._site.start_worker(*self._options)
        self._settle()

    def _settle(self) -> None:
        self._site.wait_for_members(2)
        self._site.wait_until_scored()


def compare(site: Site, feed: Feed) -> dict[str, int]:
    """Counts of what went wrong."""
    found, wanted = site.events(), feed.undisturbed_events()
    found_ids, wanted_ids = (Counter(event["id"] for event in each) for each in (found, wanted))
    print(f"{feed.rows * len(PUMPS):,} readings, {len(wanted):,} events in the backtest")
    print(f"{aborted_events(site):,} events were written and then aborted")

    def story(events: list[dict], asset: str) -> list[tuple[str, str, str]]:
        return [(e["id"], e["type"], e["time"]) for e in events if e["subject"] == asset]

    learned = feed.rows_learned()
    return {
        "events lost": len(wanted_ids.keys() - found_ids.keys()),
        "events duplicated": found_ids.total() - len(found_ids),
        "events not in the backtest": len(found_ids.keys() - wanted_ids.keys()),
        "assets with events out of order": sum(story(found, a) != story(wanted, a) for a in PUMPS),
        "readings skipped": sum(max(0, feed.rows - rows) for rows in learned),
        "readings learned twice": sum(max(0, rows - feed.rows) for rows in learned),
    }


def soak(site: Site, kafka: Nodes, options: argparse.Namespace) -> dict[str, int]:
    rng = random.Random(options.seed)
    drawn = rng.choices(list(SHARES), list(SHARES.values()), k=options.faults)
    kinds = [*SHARES, *drawn][: options.faults]  # a short run has every kind too
    rng.shuffle(kinds)
    # Small segments, so that compaction goes on all the while.
    config = {"cleanup_policy": "compact", "segment_bytes": str(2**21)}
    site.cluster.ensure_topic(site.settings.changelog, PARTITIONS, **config)

    recoveries, memory = defaultdict(list), []
    with Feed(site, offkilter.load(MODEL).trained) as feed:
        faults = Faults(site, kafka, rng, options.session_seconds)
        for number, kind in enumerate(kinds, 1):
            recoveries[kind].append(faults.strike(kind))
            print(f"fault {number}: {kind}, {recoveries[kind][-1]:.1f} s", file=sys.stderr)
            memory.append(megabytes(faults.veteran))
        feed.finish()

    print("| fault | count | median recovery, s | worst, s |\n|---|---|---|---|")
    for kind, seconds in sorted(recoveries.items()):
        figures = f"{len(seconds)} | {statistics.median(seconds):.1f} | {max(seconds):.1f}"
        print(f"| {kind.replace('_', ' ')} | {figures} |")
    fifths = [memory[(len(memory) - 1) * part // 5] for part in range(6)]
    print("one worker's MB, at the start and each fifth:", *(f"{size:.0f}" for size in fifths))
    return compare(site, feed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--session-seconds", type=float, default=3, help="a worker's default is 10")
    options = parser.parse_args()

    with Nodes() as kafka, tempfile.TemporaryDirectory() as folder:
        site = Site(kafka.address, MODEL, Path(folder), PARTITIONS)
        try:
            wrong = soak(site, kafka, options)
        finally:
            with redirect_stdout(sys.stderr):  # the workers' log
                site.__exit__()
    for what, count in wrong.items():
        print(f"{what}: {count}")
    sys.exit(any(wrong.values()))


if __name__ == "__main__":
    main()
