"""The commands that need torch. They import it only when they run."""

from typing import Annotated, Any

import yaml
from typer import Option

from offkilter.cli.options import Data, takes_layout
from offkilter.data.layout import Layout
from offkilter.errors import InputError
from offkilter_training.detectors import DETECTORS
from offkilter_training.extra import require_train_extra

_NAMES = ", ".join(DETECTORS)

Seed = Annotated[int, Option(min=0, max=2**32, help="Seeds all that is random.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A setting of the detector. Repeatable."),
]


@takes_layout
def train(
    data: Data,
    layout: Layout,
    out: Annotated[str, Option(metavar="MODEL", help="The model folder to write, or its URI.")],
    detector: Annotated[str, Option(metavar="NAME", help=f"One of {_NAMES}.")] = "auto",
    seed: Seed = 0,
    settings: Settings = None,
) -> None:
    """Fit a detector on history and write a model folder."""
    require_train_extra()
    from offkilter.data.files import read_files
    from offkilter.model.location import check_location, save_model

    check_location(out)
    chosen = dict(map(_parse_setting, settings or ()))
    readings = read_files(data, layout)

    from offkilter_training.training import train_detector

    trained = train_detector(readings, detector, seed, chosen)
    save_model(trained, out)
    print(
        f"{out}: {detector} {trained.version}, from {trained.training['normal_rows']} rows of "
        f"{len(trained.assets)} asset(s), with the sensors {', '.join(trained.sensors)}"
    )


@takes_layout
def compare(
    data: Data,
    layout: Layout,
    detector: Annotated[
        list[str] | None,
        Option(metavar="NAME", help=f"One to try. Repeatable; by default {_NAMES}."),
    ] = None,
    train_share: Annotated[
        float, Option(min=0.05, max=0.95, help="The share of each asset's rows to train on.")
    ] = 0.6,
    seed: Seed = 0,
    settings: Settings = None,
) -> None:
    """Train detectors on the earlier part of history, and grade them on the later part."""
    require_train_extra()
    from offkilter.data.files import read_files

    chosen = dict(map(_parse_setting, settings or ()))
    readings = read_files(data, layout)

    from offkilter_training.advice import describe
    from offkilter_training.compare import Refusal, compare_detectors, plan_trial

    trial = plan_trial(readings, train_share, seed)
    outcomes = compare_detectors(trial, detector or list(DETECTORS), seed, chosen)
    refusals = [outcome for outcome in outcomes if isinstance(outcome, Refusal)]
    if len(refusals) == len(outcomes):
        raise InputError(f"every detector refused; {refusals[0].detector}: {refusals[0].reason}")
    print(describe(trial, outcomes))


def _parse_setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name.strip().replace("-", "_"), yaml.safe_load(value)
    except yaml.YAMLError as error:
        raise InputError(f"--set {text}: write NAME=VALUE, with the value in YAML") from error
