"""The records of the re-keyed topic: each is a bundle of samples for one partition, in columns."""

import zlib
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from offkilter.data.samples import Consumed, Decoded, Samples
from offkilter.kafka.delivery import Record

_MAX_BYTES = 900_000
_COLUMNS = {"asset": "<i4", "time": "<i8", "edges": "<i4", "sensor": "<i4", "value": "<f8"}


class _Bundle(msgspec.Struct, tag=1):  # the tag is the format's version
    sensors: list[str]
    assets: list[str]
    columns: dict[str, bytes]


def bundle(samples: Samples, topic: str, partitions: int) -> Iterator[Record]:
    """Each asset's samples go to one partition, in time order."""
    of_asset = [zlib.crc32(name.encode()) % partitions for name in samples.assets]
    order = np.argsort(samples.time, kind="stable")
    of_sample = np.array(of_asset, np.int64)[samples.asset[order]]
    for partition in sorted(set(of_asset)):
        for value in _packed(samples.take(order[of_sample == partition])):
            yield Record(topic, None, value, partition)


def unbundle(records: Sequence[Consumed]) -> Decoded:
    parts, refused = {}, {}
    for index, record in enumerate(records):
        try:
            parts[index] = _unpacked(record.value or b"")
        except (ValueError, LookupError) as error:
            refused[index] = f"only workers may write to the re-keyed topic ({error})"
    source = np.repeat(np.array(list(parts), np.int64), [len(part) for part in parts.values()])
    return Decoded(Samples.join(list(parts.values())), source, refused)


def _packed(samples: Samples) -> Iterator[bytes]:
    used, sensor = np.unique(samples.sensor, return_inverse=True)
    arrays = vars(samples) | {"sensor": sensor}
    columns = {name: arrays[name].astype(kind).tobytes() for name, kind in _COLUMNS.items()}
    sensors = [samples.sensors[index] for index in used]
    packed = msgspec.msgpack.encode(_Bundle(sensors, list(samples.assets), columns))
    if len(packed) <= _MAX_BYTES or len(samples) == 1:
        yield packed
        return
    for part in np.array_split(
        np.arange(len(samples)), min(len(samples), len(packed) // _MAX_BYTES + 1)
    ):
        yield from _packed(samples.take(part))


def _unpacked(packed: bytes) -> Samples:
    found = msgspec.msgpack.decode(packed, type=_Bundle)
    columns = {name: np.frombuffer(found.columns[name], kind) for name, kind in _COLUMNS.items()}
    return Samples(found.sensors, found.assets, **columns)
