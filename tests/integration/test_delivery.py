"""Workers are killed, frozen, scaled and refused on Apache Kafka, and no reader can tell."""

import random
import signal
import sys

import pytest

from tests.support import failing_inference
from tests.support.broker import QUICK_START, NoBrokerError, Nodes
from tests.support.feed import Feed
from tests.support.moments import (
    QUICK,
    aborted_events,
    freeze_in_mid_commit,
    freeze_in_mid_incident,
    thaw,
)
from tests.support.site import Site
from tests.support.waiting import wait_until


@pytest.fixture
def feed(site, model):
    with Feed(site, model.trained) as feed:
        yield feed


@pytest.fixture
def rng():
    return random.Random(5)


@pytest.fixture
def three_brokers():
    settings = {"broker.session.timeout.ms": 4000, "broker.heartbeat.interval.ms": 500}
    try:
        nodes = Nodes(3, settings, java_options=QUICK_START)
    except NoBrokerError as error:
        pytest.skip(str(error))
    with nodes:
        yield nodes


def test_kills_in_mid_incident_and_mid_commit_change_nothing(site, feed, rng):
    for freeze_there in [freeze_in_mid_commit, freeze_in_mid_incident, freeze_in_mid_commit]:
        worker = site.start_worker(*QUICK)
        site.wait_until_scored()
        freeze_there(site, rng, worker)
        worker.kill()
        worker.wait()
    site.start_worker(*QUICK)

    feed.assert_as_if_undisturbed()
    assert aborted_events(site) > 0
    assert "Traceback" not in site.log.read_text()


def test_scaling_out_and_in_changes_nothing(site, feed, rng):
    # No checkpoint falls due and no member times out: only handing over and leaving can do it.
    patient = ("--checkpoint-seconds", 3600, "--session-seconds", 90)
    first = site.start_worker(*patient)
    site.wait_until_scored()
    freeze_in_mid_incident(site, rng, first)
    thaw(first)
    second, third = site.start_worker(*patient), site.start_worker(*patient)
    site.wait_for_members(3)
    site.wait_until_scored()

    freeze_in_mid_incident(site, rng, first, second, third)
    first.terminate()
    second.terminate()
    thaw(first, second, third)
    assert [first.wait(60), second.wait(60)] == [0, 0]
    assert site.members() <= 1

    feed.assert_as_if_undisturbed()
    assert all(p.progress().replay_from == p.progress().published for p in site.stored())
    assert "Traceback" not in site.log.read_text()


def test_frozen_worker_is_fenced_and_then_rejoins(site, feed, rng):
    # Freeze it in an open transaction; let another take over; thaw it; retire the other.
    frozen = site.start_worker(*QUICK)
    site.wait_until_scored()
    freeze_in_mid_commit(site, rng, frozen)
    successor = site.start_worker(*QUICK)
    site.wait_until_scored()

    thaw(frozen)
    site.wait_for_log("was fenced")
    site.wait_for_members(2)
    successor.terminate()
    assert successor.wait(60) == 0

    feed.assert_as_if_undisturbed()
    assert "Traceback" not in site.log.read_text()


def test_worker_fenced_by_a_stale_one_takes_its_partition_back(site, feed, rng):
    # A worker that froze just after its assignment fences the rightful owner when it wakes.
    worker = site.start_worker("--checkpoint-seconds", 3600)
    site.wait_until_scored()
    freeze_in_mid_incident(site, rng, worker)
    for number in site.partitions:
        stale = site.cluster.producer({"transactional.id": f"{site.settings.group}-{number}"})
        stale.init_transactions(60)
    thaw(worker)

    site.wait_for_log("was fenced")
    feed.assert_as_if_undisturbed()


def test_refused_sends_and_a_failed_inference_skip_nothing(site, feed, rng):
    def failing(*arguments):
        return [sys.executable, failing_inference.__file__, *map(str, arguments)]

    worker = site.start_worker(*QUICK, command=failing)
    site.wait_until_scored()

    # The state's topic still takes records, so a commit could get ahead of its events.
    with site.refusing(site.settings.output):
        wait_until(lambda: site.refusals() > 2 * len(site.partitions), "repeated refusals")
        assert sum(site.group_offsets()) < sum(site.ends(site.settings.input))
        assert len(site.snapshot(site.settings.output)) < len(feed.undisturbed_events())
    site.wait_until_scored()

    freeze_in_mid_incident(site, rng, worker)
    worker.send_signal(signal.SIGUSR1)
    thaw(worker)
    assert worker.wait(60) == 1
    assert "the device fell off the bus" in site.log.read_text()
    site.start_worker(*QUICK)
    feed.assert_as_if_undisturbed()


def test_killed_leader_changes_nothing(three_brokers, model, model_folder, tmp_path, rng):
    with (
        Site(three_brokers.address, model_folder, tmp_path) as site,
        Feed(site, model.trained) as feed,
    ):
        worker = site.start_worker("--checkpoint-seconds", 2)
        site.wait_until_scored()
        topics = site.admin.list_topics(timeout=60).topics
        assert len(topics[site.settings.changelog].partitions[0].replicas) == 3
        # Each broker leads a third of each topic. This one also coordinates the transactions.
        leader = topics["__transaction_state"].partitions[0].leader

        freeze_in_mid_commit(site, rng, worker)
        three_brokers.kill(leader)
        thaw(worker)
        site.wait_until_scored()
        feed.assert_as_if_undisturbed()
        assert "Traceback" not in site.log.read_text()
