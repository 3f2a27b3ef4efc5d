"""The worker's topics, as it makes them and as it finds them."""

import dataclasses

import pytest
from confluent_kafka.admin import ConfigResource

from offkilter.errors import InputError
from offkilter.worker.topics import prepare_topics


def test_missing_topics_are_made_to_match_the_input(site):
    settings = site.settings
    assert prepare_topics(settings, site.cluster) == {settings.input: 3}
    made = [settings.output, settings.changelog, settings.dead_letters]
    assert [site.cluster.partitions(topic) for topic in made] == [3, 3, 1]
    (config,) = site.admin.describe_configs([ConfigResource("topic", settings.changelog)]).values()
    assert config.result()["cleanup.policy"].value == "compact"


@pytest.mark.parametrize(
    ("topic", "partitions", "config", "mend"),
    [
        ("changelog", 3, {}, "set cleanup.policy=compact"),
        ("changelog", 3, {"cleanup_policy": "compact,delete"}, "set cleanup.policy=compact"),
        ("changelog", 3, {"cleanup_policy": "compact", "max_message_bytes": "9000"}, "1000000"),
        ("changelog", 2, {"cleanup_policy": "compact"}, "has 3 partitions but .* has 2"),
        ("dead_letters", 1, {"cleanup_policy": "compact"}, "set cleanup.policy=delete"),
    ],
)
def test_unsafe_topic_is_refused(site, topic, partitions, config, mend):
    site.cluster.ensure_topic(getattr(site.settings, topic), partitions, **config)
    with pytest.raises(InputError, match=mend):
        prepare_topics(site.settings, site.cluster)


def test_risky_settings_are_pointed_out(site, caplog):
    site.cluster.ensure_topic(site.settings.output, 1, cleanup_policy="compact")
    unclean = {"cleanup_policy": "compact", "unclean_leader_election_enable": "true"}
    site.cluster.ensure_topic(site.settings.changelog, 3, **unclean)
    prepare_topics(site.settings, site.cluster)
    assert "is compacted" in caplog.text
    assert "unclean leader" in caplog.text


def test_worker_never_writes_to_its_input(site):
    settings = dataclasses.replace(site.settings, output=site.settings.input)
    with pytest.raises(InputError, match="must all differ"):
        prepare_topics(settings, site.cluster)
