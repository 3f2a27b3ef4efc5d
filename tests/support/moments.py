"""Freezes workers at moments when Kafka shows that they hold uncommitted work."""

import signal
import time

from confluent_kafka import IsolationLevel

from tests.support.feed import PUMPS
from tests.support.waiting import wait_until

QUICK = ("--session-seconds", 3, "--checkpoint-seconds", 2)

_SETTLING_SECONDS = 0.3  # for the broker to finish what was sent before the freeze


def freeze(*workers):
    for worker in workers:
        worker.send_signal(signal.SIGSTOP)


def thaw(*workers):
    for worker in workers:
        worker.send_signal(signal.SIGCONT)


def events_in_open_transactions(site):
    written = site.ends(site.settings.output)
    settled = site.ends(site.settings.output, IsolationLevel.READ_COMMITTED)
    return sum(max(0, end - stable) for end, stable in zip(written, settled, strict=True))


def aborted_events(site):
    written = site.snapshot(site.settings.output, "read_uncommitted")
    return len(written) - len(site.events())


def freeze_in_mid_commit(site, rng, *workers):
    """With events on the broker whose transaction has not ended."""
    deadline = time.monotonic() + 180
    while True:
        time.sleep(rng.uniform(0.005, 0.05))
        freeze(*workers)
        if events_in_open_transactions(site):
            time.sleep(_SETTLING_SECONDS)
            if events_in_open_transactions(site):
                return
        thaw(*workers)
        assert time.monotonic() < deadline, "no commit was caught"


def freeze_in_mid_incident(site, rng, *workers):
    """With an incident open, and with readings learned that no stored state covers."""

    def caught():
        time.sleep(rng.uniform(0, 0.5))
        freeze(*workers)
        stored = site.stored()
        progress = filter(None, (partition.progress() for partition in stored))
        assets = filter(None, (partition.asset(name) for partition in stored for name in PUMPS))
        unstored = any(each.replay_from < each.published for each in progress)
        if unstored and any(asset.status.open for asset in assets):
            return True
        thaw(*workers)
        return False

    wait_until(caught, "unstored state and an open incident")
