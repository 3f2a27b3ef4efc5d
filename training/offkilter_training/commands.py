"""The commands that need torch. They import it only when they run."""

from pathlib import Path
from typing import Annotated, Any

import yaml
from typer import Option

from offkilter.cli.options import Data, takes_layout
from offkilter.errors import InputError
from offkilter.readings.layout import Layout
from offkilter_training.extra import require_train_extra


@takes_layout
def train(
    data: Data,
    layout: Layout,
    out: Annotated[Path, Option(metavar="MODEL", help="The model folder to write.")],
    detector: Annotated[str, Option(metavar="NAME", help="The kind of detector.")] = "auto",
    seed: Annotated[int, Option(min=0, max=2**32, help="Seeds all that is random.")] = 0,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A setting of the detector. Repeatable."),
    ] = None,
) -> None:
    """Fit a detector on history and write a model folder."""
    require_train_extra()
    from offkilter.model.folder import check_destination, write_folder
    from offkilter.readings.files import read_files

    check_destination(out)
    chosen = dict(map(_parse_setting, settings or ()))
    readings = read_files(data, layout)

    from offkilter_training.training import train_detector

    trained = train_detector(readings, detector, seed, chosen)
    write_folder(trained, out)
    print(
        f"{out}: {detector} {trained.version}, from {trained.training['normal_rows']} rows of "
        f"{len(trained.assets)} asset(s), with the sensors {', '.join(trained.sensors)}"
    )


def _parse_setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name.strip().replace("-", "_"), yaml.safe_load(value)
    except yaml.YAMLError as error:
        raise InputError(f"--set {text}: write NAME=VALUE, with the value in YAML") from error
