"""Promoted models travel through a topic, so that workers need no access to their folders."""

import msgspec

from offkilter.errors import InputError
from offkilter.kafka.cluster import ROOMY, Cluster
from offkilter.kafka.delivery import Record, deliver
from offkilter.kafka.follow import read_to_end
from offkilter.protocol.changelog import CHUNK_BYTES
from offkilter.protocol.topics import GroupTopics


def publish_model(
    cluster: Cluster, topics: GroupTopics, version: str, files: dict[str, bytes]
) -> None:
    packed = msgspec.msgpack.encode(files)
    cluster.ensure_topic(topics.models, 1, cleanup_policy="compact", **ROOMY)
    chunks = [
        Record(topics.models, f"{version}/{number}".encode(), packed[at : at + CHUNK_BYTES], 0)
        for number, at in enumerate(range(0, len(packed), CHUNK_BYTES))
    ]
    deliver(cluster, chunks)


def fetch_model_files(cluster: Cluster, topics: GroupTopics, version: str) -> dict[str, bytes]:
    topic, chunks = topics.models, {}
    if cluster.partitions(topic):
        for message in read_to_end(cluster, topic, 0, group=topics.group):
            owner, _, number = (message.key() or b"").partition(b"/")
            if owner == version.encode() and number.isdigit():
                chunks[int(number)] = message.value() or b""
    try:
        packed = b"".join(chunks[number] for number in sorted(chunks))
        return msgspec.msgpack.decode(packed, type=dict[str, bytes])
    except ValueError as error:
        raise InputError(f"the model {version} is missing from {topic}, or damaged") from error
