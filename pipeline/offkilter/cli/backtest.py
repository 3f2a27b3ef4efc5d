"""`offkilter backtest`."""

import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import offkilter
from offkilter.cli.options import Data, takes_layout
from offkilter.cli.output import event_line, progress_bar
from offkilter.errors import InputError
from offkilter.readings.layout import Layout

log = logging.getLogger(__name__)


@takes_layout
def backtest(
    model: Annotated[Path, Argument(help="The model folder.")],
    data: Data,
    layout: Layout,
    scores: Annotated[Path | None, Option(help="Write scores to this .csv or .parquet.")] = None,
    events: Annotated[Path | None, Option(help="Write events to this JSON Lines file.")] = None,
    no_adapt: Annotated[bool, Option("--no-adapt", help="Keep the model frozen.")] = False,
) -> None:
    """Run files through the worker's engine, with no broker, and print the incidents."""
    from offkilter.model.backtest import run_backtest
    from offkilter.readings.files import read_files

    if scores and scores.suffix.lower() not in {".csv", ".parquet"}:
        raise InputError(f"--scores {scores}: the name must end in .csv or .parquet")
    trained = offkilter.load(model).trained
    readings = read_files(data, layout, trained.sensors)
    with progress_bar("Scoring", len(readings)) as advance:
        result = run_backtest(trained, readings, adapt=not no_adapt, on_rows=advance)

    if scores and scores.suffix.lower() == ".csv":
        result.scores.write_csv(scores, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
    elif scores:
        result.scores.write_parquet(scores)
    if events:
        events.write_text("".join(json.dumps(event) + "\n" for event in result.events))
    for event in result.events:
        print(event_line(event))
    incidents = len({event["data"]["incident"] for event in result.events})
    log.info(
        "%d rows of %d asset(s): %d incident(s)", len(readings), len(readings.assets), incidents
    )
