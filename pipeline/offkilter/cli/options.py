"""Arguments and options that several commands share."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from offkilter.data.layout import DateOrder, Decimal, Layout

Command = Callable[..., None]

Data = Annotated[list[Path], Argument(help="CSV, TSV, Parquet or JSON Lines files.")]
Brokers = Annotated[str, Option(metavar="HOST:PORT", help="Kafka brokers, comma-separated.")]


def text_option(metavar: str, description: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=description)]


_LAYOUT_OPTIONS = {
    "time_column": text_option("COLUMN", "The column that holds the time."),
    "asset_column": text_option("COLUMN", "The column that names the asset."),
    "label_column": text_option("COLUMN", "The column that marks known faults."),
    "ignore": Annotated[
        list[str], Option(metavar="COLUMN", help="A column that is no sensor. Repeatable.")
    ],
    "sensor_column": text_option("COLUMN", "In a long table, the column that names the sensor."),
    "value_column": text_option("COLUMN", "In a long table, the column that holds the value."),
    "time_zone": text_option("ZONE", "The zone of times that name none, if it is not UTC."),
    "date_order": Annotated[DateOrder | None, Option(help="How to read a date such as 01/02/26.")],
    "time_format": text_option("FORMAT", "A strftime pattern, `epoch` or `excel`."),
    "decimal": Annotated[Decimal | None, Option(help="The decimal mark, where 1,234 is unclear.")],
    "encoding": text_option("NAME", "The encoding of text files."),
}


def takes_layout(command: Command) -> Command:
    """Replaces a command's `layout` parameter with an option for each field of `Layout`."""
    return splice(command, "layout", Layout, field_options(Layout, _LAYOUT_OPTIONS))


def field_options(settings: Any, annotations: dict[str, Any]) -> list[Parameter]:
    """An option for each field of a dataclass, with the field's default."""
    return [
        Parameter(f.name, Parameter.KEYWORD_ONLY, default=f.default, annotation=annotations[f.name])
        for f in dataclasses.fields(settings)
    ]


def splice(
    command: Command, name: str, build: Callable[..., Any], options: Iterable[Parameter]
) -> Command:
    """Replaces a command's parameter with options, from which `build` makes its value."""
    shared = {option.name: option for option in options}

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        built = build(**{option: given.pop(option) for option in shared})
        command(**given, **{name: built})

    parameters = [
        parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for parameter in (*signature(command).parameters.values(), *shared.values())
        if parameter.name != name
    ]
    vars(with_options)["__signature__"] = Signature(parameters)  # what Typer reads
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options
