"""A fetch's samples, with the way back to their records for those that must be set aside."""

import copy
import logging
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Self

import numpy as np

from offkilter.data.columns import Array
from offkilter.data.layout import listed
from offkilter.data.samples import Consumed, Decoded, Decoder
from offkilter.worker import metrics
from offkilter.worker.outbox import Outbox

log = logging.getLogger(__name__)

_MISKEYED = (
    "the record's key is not its asset, which may so be spread over partitions: "
    "key it by asset, or run with --rekey and a new --group"
)
_key = attrgetter("key")


def minding_unused(decode: Decoder, sensors: Sequence[str]) -> Decoder:
    """Counts the records that say nothing of any sensor, which would otherwise pass unnoticed."""
    total = 0

    def counting(records: Sequence[Consumed]) -> Decoded:
        nonlocal total
        decoded = decode(records)
        used = np.count_nonzero(np.diff(decoded.source, prepend=-1))
        if unused := len(records) - len(decoded.refused) - int(used):
            metrics.UNUSED.inc(unused)
            if (total + unused).bit_length() > total.bit_length():  # ever more seldom
                log.warning(
                    "%d record(s) so far had none of the sensors %s: see `offkilter inspect`",
                    *(total + unused, listed(sensors)),
                )
            total += unused
        return decoded

    return counting


class Intake:
    def __init__(
        self, records: Sequence[Consumed], decoded: Decoded, outbox: Outbox | None
    ) -> None:
        """With no outbox, the dead letters are out already."""
        self._records, self._outbox = records, outbox
        self.samples, self._source, refused = decoded
        first, last = records[0].offset, records[-1].offset
        if last - first == len(records) - 1:
            self.offsets = first + self._source
        else:
            self.offsets = np.array([record.offset for record in records])[self._source]
        if outbox is not None:
            for index, reason in sorted(refused.items()):
                outbox.add_dead_letter(records[index], reason)

    def take(self, chosen: Array) -> Self:
        part = copy.copy(self)
        part._keep(chosen)
        return part

    def check_keys(self) -> None:
        keys = np.fromiter(map(_key, self._records), object, len(self._records))[self._source]
        names = np.fromiter(map(str.encode, self.samples.assets), object, len(self.samples.assets))
        wanted = names[self.samples.asset]
        if (wrong := keys != wanted).any():
            quoted = np.fromiter((b'"%s"' % name for name in wanted), object, len(wanted))
            wrong &= keys != quoted  # as a JSON serializer writes a key
            self.set_aside(wrong, _MISKEYED)
            self._keep(~wrong)

    def refuse_assets(self, reasons: Mapping[str, str]) -> None:
        for reason in sorted(set(reasons.values())):
            refused = np.array([reasons.get(name) == reason for name in self.samples.assets])
            self.set_aside(refused[self.samples.asset], reason)
            self._keep(~refused[self.samples.asset])

    def set_aside(self, chosen: Array, reason: str) -> None:
        """Write the dead letters of the chosen samples."""
        if self._outbox is None or not chosen.any():
            return
        if self._outbox.rekeyed:  # its records are bundles that mean nothing to users
            self._outbox.add_samples(self.samples.take(chosen), self.offsets[chosen], reason)
        else:
            for index in np.unique(self._source[chosen]):
                self._outbox.add_dead_letter(self._records[index], reason)

    def _keep(self, chosen: Array) -> None:
        self.samples = self.samples.take(chosen)
        self._source, self.offsets = self._source[chosen], self.offsets[chosen]
