"""`offkilter backtest`."""

import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import offkilter
from offkilter.cli.options import Data, takes_layout
from offkilter.cli.output import event_line, progress_bar
from offkilter.data.layout import Layout
from offkilter.errors import InputError

log = logging.getLogger(__name__)


@takes_layout
def backtest(
    model: Annotated[Path, Argument(help="The model folder.")],
    data: Data,
    layout: Layout,
    scores: Annotated[Path | None, Option(help="Write scores to this .csv or .parquet.")] = None,
    events: Annotated[Path | None, Option(help="Write events to this JSON Lines file.")] = None,
    report: Annotated[Path | None, Option(help="Write a report to this HTML file.")] = None,
    no_adapt: Annotated[bool, Option("--no-adapt", help="Keep the model frozen.")] = False,
) -> None:
    """Run files through the worker's engine, with no broker, and print the incidents."""
    if scores and scores.suffix.lower() not in {".csv", ".parquet"}:
        raise InputError(f"--scores {scores}: the name must end in .csv or .parquet")
    _check_outputs({"--scores": scores, "--events": events, "--report": report}, data)

    from offkilter.data.files import read_files
    from offkilter.model.backtest import run_backtest
    from offkilter.model.grading import grade
    from offkilter.report.page import render_report
    from offkilter.report.scores import write_scores

    trained = offkilter.load(model).trained
    readings = read_files(data, layout, trained.sensors)
    with progress_bar("Scoring", len(readings)) as advance:
        result = run_backtest(trained, readings, adapt=not no_adapt, on_rows=advance)
    graded = None if readings.labels is None else grade(result)

    if scores:
        write_scores(result.scores, scores)
    if events:
        events.write_text("".join(json.dumps(event) + "\n" for event in result.events))
    if report:
        page = render_report(result, trained, [path.name for path in data], graded, not no_adapt)
        report.write_text(page, encoding="utf-8", errors="replace")
    for event in result.events:
        print(event_line(event))
    if graded:
        print("Against the labels:")
        for name, figure in graded.figures().items():
            print(f"  {name:<26}{figure}")
    incidents = len({event["data"]["incident"] for event in result.events})
    log.info(
        "%d rows of %d asset(s): %d incident(s)", len(readings), len(readings.assets), incidents
    )


def _check_outputs(outputs: dict[str, Path | None], inputs: list[Path]) -> None:
    """Find out now, not after a long run, and leave every file as it is."""
    taken = {path.resolve() for path in inputs}
    for option, path in outputs.items():
        if path is None or path.is_fifo() or path.is_char_device():
            continue
        if path.resolve() in taken:
            raise InputError(f"{option} {path} is an input or another output: choose another path")
        taken.add(path.resolve())
        is_new = not path.exists()
        try:
            path.open("a").close()
        except OSError as error:
            raise InputError(
                f"{option} {path}: {error.strerror}; choose a file in a folder that can be written"
            ) from error
        if is_new:
            path.resolve().unlink()
