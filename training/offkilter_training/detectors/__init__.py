"""The detectors, by the names that users give them."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from offkilter.errors import InputError

if TYPE_CHECKING:
    from offkilter_training.detector import Detector

# Named, not imported, so that the command line can list them without loading torch.
DETECTORS = {
    "auto": "auto:Auto",
    "baseline": "baseline:Baseline",
    "m2n2": "m2n2:M2N2",
    "gdn": "gdn:GDN",
    "goad": "goad:GOAD",
    "srnn-if": "srnn:IndependentEnsemble",
    "srnn-sf": "srnn:SharedEnsemble",
    "ptad": "ptad:PTAD",
}


def detector_type(name: str) -> "type[Detector[Any]]":
    if name not in DETECTORS:
        raise InputError(f"there is no detector {name!r}: choose one of {', '.join(DETECTORS)}")
    kind: type[Detector[Any]] = resolve_name(f"{__name__}.{DETECTORS[name]}")
    return kind
