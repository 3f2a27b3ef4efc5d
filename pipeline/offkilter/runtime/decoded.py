"""Decoded samples, with the way back to their records for those that become dead letters."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Self

import numpy as np

from offkilter.data.columns import Array
from offkilter.data.layout import listed
from offkilter.data.samples import Consumed, Decoded, Decoder, Samples
from offkilter.runtime import metrics
from offkilter.runtime.outbox import Outbox

log = logging.getLogger(__name__)

_WRONG_KEY = (
    "the record's key is not its asset, which may so be spread over partitions: "
    "key it by asset, or run with --rekey and a new --group"
)
_key = attrgetter("key")


@dataclass
class DecodedBatch:
    records: Sequence[Consumed]
    refused: dict[int, str]  # The reason why each of these records could not be decoded.
    samples: Samples
    source: Array  # [samples]: the index of each sample's record.
    offsets: Array  # [samples]
    outbox: Outbox | None = None

    @classmethod
    def of(cls, records: Sequence[Consumed], decoded: Decoded) -> Self:
        samples, source, refused = decoded
        first, last = records[0].offset, records[-1].offset
        if last - first == len(records) - 1:  # The offsets have no holes, as is usual.
            return cls(records, refused, samples, source, first + source)
        offsets = np.array([record.offset for record in records])
        return cls(records, refused, samples, source, offsets[source])

    def send_dead_letters_to(self, outbox: Outbox | None) -> None:
        """Start with the refused records. A replay has no outbox, since its letters are out."""
        self.outbox = outbox
        if outbox is not None:
            for index, reason in sorted(self.refused.items()):
                outbox.add_dead_letter(self.records[index], reason)

    def take(self, chosen: Array) -> Self:
        samples, source = self.samples.take(chosen), self.source[chosen]
        return replace(self, samples=samples, source=source, offsets=self.offsets[chosen])

    def without_wrong_keys(self) -> Self:
        assets = self.samples.assets
        keys = np.fromiter(map(_key, self.records), object, len(self.records))[self.source]
        wanted = np.fromiter(map(str.encode, assets), object, len(assets))[self.samples.asset]
        if not (is_wrong := keys != wanted).any():
            return self
        # A JSON serializer writes a key in quotes.
        is_wrong &= keys != np.fromiter((b'"%s"' % name for name in wanted), object, len(wanted))
        self.dead_letter(is_wrong, _WRONG_KEY)
        return self.take(~is_wrong)

    def without_assets(self, reasons: Mapping[str, str]) -> Self:
        if not reasons:
            return self
        reason = np.array([reasons.get(name, "") for name in self.samples.assets], object)
        for each in sorted(set(reasons.values())):
            self.dead_letter((reason == each)[self.samples.asset], each)
        return self.take((reason == "")[self.samples.asset])

    def dead_letter(self, chosen: Array, reason: str) -> None:
        """Write the dead letters of the chosen samples."""
        if self.outbox is None or not chosen.any():
            return
        if self.outbox.is_repartitioned:  # Its records are our own, and mean nothing to users.
            self.outbox.add_samples(self.samples.take(chosen), self.offsets[chosen], reason)
        else:
            for index in np.unique(self.source[chosen]):
                self.outbox.add_dead_letter(self.records[index], reason)


def counting_unused(decode: Decoder, sensors: Sequence[str]) -> Decoder:
    """Also count the records that have none of the sensors, which would pass unnoticed."""
    total = 0

    def counting(records: Sequence[Consumed]) -> Decoded:
        nonlocal total
        decoded = decode(records)
        used = np.count_nonzero(np.diff(decoded.source, prepend=-1))
        if unused := len(records) - len(decoded.refused) - int(used):
            metrics.UNUSED.inc(unused)
            # Warn each time that the total doubles, so that the log is not flooded.
            if (total + unused).bit_length() > total.bit_length():
                message = "%d record(s) so far had none of the sensors %s: see `offkilter inspect`"
                log.warning(message, total + unused, listed(sensors))
            total += unused
        return decoded

    return counting
