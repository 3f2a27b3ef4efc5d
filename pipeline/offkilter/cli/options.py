"""Arguments and options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from offkilter.readings.layout import DateOrder, Decimal, Layout

Data = Annotated[list[Path], Argument(help="CSV, TSV, Parquet or JSON Lines files.")]
Brokers = Annotated[str, Option(metavar="HOST:PORT", help="Kafka brokers, comma-separated.")]


def _text(metavar: str, description: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=description)]


_LAYOUT_OPTIONS = {
    "time_column": _text("COLUMN", "The column that holds the time."),
    "asset_column": _text("COLUMN", "The column that names the asset."),
    "label_column": _text("COLUMN", "The column that marks known faults."),
    "ignore": Annotated[
        list[str], Option(metavar="COLUMN", help="A column that is no sensor. Repeatable.")
    ],
    "sensor_column": _text("COLUMN", "In a long table, the column that names the sensor."),
    "value_column": _text("COLUMN", "In a long table, the column that holds the value."),
    "time_zone": _text("ZONE", "The zone of times that name none, if it is not UTC."),
    "date_order": Annotated[DateOrder | None, Option(help="How to read a date such as 01/02/26.")],
    "time_format": _text("FORMAT", "A strftime pattern, `epoch` or `excel`."),
    "decimal": Annotated[Decimal | None, Option(help="The decimal mark, where 1,234 is unclear.")],
    "encoding": _text("NAME", "The encoding of text files."),
}


def takes_layout(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a command's `layout` parameter with an option for each field of `Layout`."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        layout = Layout(**{name: arguments.pop(name) for name in _LAYOUT_OPTIONS})
        command(layout=layout, **arguments)

    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "layout"]
    parameters += [
        inspect.Parameter(
            field.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=field.default,
            annotation=_LAYOUT_OPTIONS[field.name],
        )
        for field in dataclasses.fields(Layout)
    ]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options
