"""The default message, by its fast path."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from offkilter.data.samples import Consumed, Decoded, Decoder, Samples
from offkilter.formats.readings import ReadingDecoder, ReadingParser, is_absent
from offkilter.formats.values import as_samples


def known_sensors(sensors: Sequence[str]) -> Decoder:
    read = ReadingDecoder(sensors)

    def decode(records: Sequence[Consumed]) -> Decoded:
        readings, source, refused = read([record.value for record in records])
        if is_absent(readings.values[:, 0]).any():
            wanted = np.flatnonzero(~is_absent(readings.values).all(axis=1))
            readings, source = readings.take(wanted), source[wanted]
        return Decoded(Samples.of(readings), source, refused)

    return decode


def all_sensors() -> Decoder:
    parse = ReadingParser(None)

    def decode(records: Sequence[Consumed]) -> Decoded:
        parsed, time, source, refused = parse([record.value for record in records])
        rows = [reading.values for reading in parsed]
        widths = np.fromiter(map(len, rows), np.int64, len(rows))
        samples = as_samples(
            [reading.asset for reading in parsed],
            time,
            widths,
            chain.from_iterable(rows),
            chain.from_iterable(map(dict.values, rows)),
        )
        if not widths.all():
            samples, source = samples.take(widths > 0), source[widths > 0]
        return Decoded(samples, source, refused)

    return decode
