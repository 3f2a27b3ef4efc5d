"""The detectors, by the names that users give them."""

from typing import Any

from offkilter_training.detector import Detector
from offkilter_training.detectors.m2n2 import M2N2

DETECTORS: dict[str, type[Detector[Any]]] = {
    "auto": M2N2,
    "m2n2": M2N2,
}
