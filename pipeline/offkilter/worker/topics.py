"""The worker's topics: made if they are missing, and checked if they are not."""

import logging

from confluent_kafka import KafkaException, TopicCollection
from confluent_kafka.admin import AclOperation, AdminClient, ConfigResource

from offkilter.errors import InputError
from offkilter.kafka.cluster import ROOMY, TIMEOUT, Cluster
from offkilter.kafka.refusals import AccessDeniedError, is_denial
from offkilter.runtime.settings import WorkerSettings

log = logging.getLogger(__name__)

_BATCH_BYTES = 1_000_000  # the most that the producer sends at once
_SEGMENT_BYTES = 2**26  # only closed segments are compacted, and a new owner reads all the rest


def prepare_topics(settings: WorkerSettings, cluster: Cluster) -> dict[str, int]:
    """Returns the number of partitions of each topic that is read."""
    if not settings.inputs or len(set(settings.topics)) < len(settings.topics):
        raise InputError(
            "--input, --output and the group's own topics must all differ: "
            + ", ".join(settings.topics)
        )
    sizes = {topic: cluster.ensure_topic(topic) for topic in settings.inputs}
    if settings.rekeys:
        sizes[settings.scored] = cluster.ensure_topic(
            settings.scored, max(sizes.values()), cleanup_policy="delete", **ROOMY
        )
    partitions = sizes[settings.scored]
    for topic in filter(None, (settings.output, settings.scores)):
        cluster.ensure_topic(topic, partitions, cleanup_policy="delete")
    for topic in settings.dead_letters, settings.traces:
        cluster.ensure_topic(topic, 1, cleanup_policy="delete", **ROOMY)
    stored = cluster.ensure_topic(
        settings.changelog,
        partitions,
        cleanup_policy="compact",
        segment_bytes=str(_SEGMENT_BYTES),
        **ROOMY,
    )
    if stored != partitions:
        raise misplaced_state(settings, partitions, stored)
    admin = cluster.admin()
    found = admin.list_topics(timeout=TIMEOUT)
    if found.controller_id in found.brokers:  # the embedded broker has none, and would not answer
        _check_rights(settings, admin)
        _check_settings(settings, admin)
    return sizes


def misplaced_state(settings: WorkerSettings, partitions: int, stored: int) -> InputError:
    return InputError(
        f"{settings.scored} has {partitions} partitions but {settings.changelog} has {stored}, "
        "so assets are no longer beside their state: start afresh with another --group"
    )


def needs(settings: WorkerSettings) -> str:
    """What to ask of the cluster's administrator."""
    rights = ", ".join(
        f"{topic} ({', '.join(right.name.title() for right in wanted)})"
        for topic, wanted in _rights(settings).items()
    )
    return (
        f"The worker needs the topics {rights}; {settings.changelog} with DescribeConfigs, "
        f"cleanup.policy=compact and as many partitions as {settings.scored}; Read on the group "
        f"{settings.group}; and Write on transactional ids with the prefix {settings.group}-"
    )


def _rights(settings: WorkerSettings) -> dict[str, list[AclOperation]]:
    read = {*settings.inputs, settings.scored, settings.changelog}
    return {
        topic: [AclOperation.READ] * (topic in read)
        + [AclOperation.WRITE] * (topic in settings.written)
        for topic in settings.topics
    }


def _check_rights(settings: WorkerSettings, admin: AdminClient) -> None:
    """Now, since a missing right to write would otherwise show only at the first incident."""
    wanted = _rights(settings)
    answers = admin.describe_topics(
        TopicCollection(list(wanted)), include_authorized_operations=True, request_timeout=TIMEOUT
    )
    missing = [
        f"{right.name.title()} on {topic}"
        for topic, answer in answers.items()
        if not answer.exception() and (rights := answer.result().authorized_operations)
        for right in wanted[topic]
        if right not in rights
    ]
    if missing:
        raise AccessDeniedError(f"Kafka denies {', '.join(missing)}")


def _check_settings(settings: WorkerSettings, admin: AdminClient) -> None:
    deleting = [settings.dead_letters, settings.traces] + [settings.scored] * settings.rekeys
    for topic, policy in (
        {settings.changelog: "compact"} | dict.fromkeys(deleting, "delete")
    ).items():
        if not (config := _config(admin, topic, required=topic == settings.changelog)):
            continue
        if config.get("cleanup.policy", policy) != policy:
            raise InputError(
                f"{topic} has cleanup.policy={config['cleanup.policy']}, under which it would "
                f"lose or refuse records: set cleanup.policy={policy}"
            )
        if int(config.get("max.message.bytes", _BATCH_BYTES)) < _BATCH_BYTES:
            raise InputError(
                f"{topic} has max.message.bytes={config['max.message.bytes']}, too little for "
                f"its records: set it to {_BATCH_BYTES} or more"
            )
        if config.get("unclean.leader.election.enable") == "true":
            log.warning("%s allows unclean leader elections, which lose committed records", topic)
    if "compact" in _config(admin, settings.output, required=False).get("cleanup.policy", ""):
        log.warning("%s is compacted: it keeps only each asset's latest event", settings.output)


def _config(admin: AdminClient, topic: str, *, required: bool) -> dict[str, str]:
    """Empty if the broker will not tell."""
    resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
    try:
        entries = admin.describe_configs([resource], request_timeout=TIMEOUT)[resource].result()
    except KafkaException as error:
        if required and is_denial(error.args[0]):
            log.warning("cannot check that %s is compacted: grant DescribeConfigs on it", topic)
        return {}
    return {name: entry.value for name, entry in entries.items()}
