"""Repartitions input that is not keyed by asset, or that comes in several topics.

Each record of the repartitioned topic is a batch of samples for one partition, in columns.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np

from offkilter.data.samples import Consumed, Decoded, Samples
from offkilter.kafka.delivery import Record
from offkilter.protocol.commands import target_group
from offkilter.runtime.context import WorkerContext
from offkilter.runtime.task import PartitionTask

_MAX_BYTES = 900_000
_COLUMNS = {"asset": "<i4", "time": "<i8", "edges": "<i4", "sensor": "<i4", "value": "<f8"}

Source = tuple[str, int]  # A topic and a partition.


class _Batch(msgspec.Struct, tag=1):  # The tag is the format's version.
    sensors: list[str]
    assets: list[str]
    columns: dict[str, bytes]


def repartition(
    context: WorkerContext,
    task: PartitionTask,
    records: Mapping[Source, Sequence[Consumed]],
    next_offsets: Mapping[Source, int],
) -> None:
    """Put the records' samples in the task's outbox, to be committed with the inputs' offsets.

    After an UnavailableError, the same call may be made again.
    """
    readings = {
        source: [record for record in own if not record.headers or target_group(record) is None]
        for source, own in records.items()
    }
    decoded = {source: context.decode(own) for source, own in readings.items() if own}
    samples, topic = Samples.join([d.samples for d in decoded.values()]), context.settings.scored
    batches = list(encode_batches(samples, topic, context.partition_counts[topic]))
    with context.exclusive():
        if not task.is_accepting:
            return
        for source, (_, _, refused) in decoded.items():
            for index, reason in sorted(refused.items()):
                task.outbox.add_dead_letter(readings[source][index], reason, source)
        for batch in batches:
            task.outbox.add(batch)
        if next_offsets != task.source_offsets:
            task.source_offsets = dict(next_offsets)
            task.codec.set_source_offsets([(*source, at) for source, at in next_offsets.items()])


def encode_batches(samples: Samples, topic: str, partitions: int) -> Iterator[Record]:
    """Send each asset's samples to one partition, in time order."""
    of_asset = [zlib.crc32(name.encode()) % partitions for name in samples.assets]
    order = np.argsort(samples.time, kind="stable")
    of_sample = np.array(of_asset, np.int64)[samples.asset[order]]
    for partition in sorted(set(of_asset)):
        for value in _encode(samples.take(order[of_sample == partition])):
            yield Record(topic, None, value, partition)


def decode_batches(records: Sequence[Consumed]) -> Decoded:
    parts, refused = {}, {}
    for index, record in enumerate(records):
        try:
            parts[index] = _decode(record.value or b"")
        except (ValueError, LookupError) as error:
            refused[index] = f"only workers may write to the re-keyed topic ({error})"
    source = np.repeat(np.array(list(parts), np.int64), [len(part) for part in parts.values()])
    return Decoded(Samples.join(list(parts.values())), source, refused)


def _encode(samples: Samples) -> Iterator[bytes]:
    """Yield one value, or several if the samples are too many for one record."""
    used, sensor = np.unique(samples.sensor, return_inverse=True)
    arrays = vars(samples) | {"sensor": sensor}
    columns = {name: arrays[name].astype(kind).tobytes() for name, kind in _COLUMNS.items()}
    sensors = [samples.sensors[index] for index in used]
    packed = msgspec.msgpack.encode(_Batch(sensors, list(samples.assets), columns))
    if len(packed) <= _MAX_BYTES or len(samples) == 1:
        yield packed
        return
    count = min(len(samples), len(packed) // _MAX_BYTES + 1)
    for part in np.array_split(np.arange(len(samples)), count):
        yield from _encode(samples.take(part))


def _decode(packed: bytes) -> Samples:
    found = msgspec.msgpack.decode(packed, type=_Batch)
    columns = {name: np.frombuffer(found.columns[name], kind) for name, kind in _COLUMNS.items()}
    return Samples(found.sensors, found.assets, **columns)
