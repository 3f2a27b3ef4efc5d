"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[list[Path], Argument(help="CSV, TSV, Parquet or JSON Lines files.")]
TimeColumn = Annotated[str | None, Option(help="The column that holds the time.")]
AssetColumn = Annotated[str | None, Option(help="The column that names the asset.")]
LabelColumn = Annotated[str | None, Option(help="The column that marks known faults.")]
Ignore = Annotated[list[str] | None, Option(help="A column that is no sensor. Repeatable.")]
Brokers = Annotated[str, Option(metavar="HOST:PORT", help="Kafka brokers, comma-separated.")]
