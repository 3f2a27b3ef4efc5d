"""Data files to readings."""

import bz2
import gzip
import json
import logging
import lzma
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import polars as pl
import zstandard

from offkilter.data.columns import Readings
from offkilter.data.combine import combine
from offkilter.data.delimited import read_delimited
from offkilter.data.frames import columns_of
from offkilter.data.layout import Layout, Warn
from offkilter.data.tables import Columns, read_table
from offkilter.errors import InputError

log = logging.getLogger(__name__)

_RECORDS_PER_CHUNK = 20_000
# Numbers stay text, so that JSON is read by the same rules as CSV.
_decode_json = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


def read_files(
    paths: Sequence[Path], layout: Layout, sensors: Sequence[str] | None = None
) -> Readings:
    """Readings from one or more files, in their row order.

    With `sensors`, those are read, in that order; without, every column that holds numbers.
    """
    parts = []
    warnings: dict[str, list[Path]] = defaultdict(list)  # many files often share one
    try:
        for path in map(Path, paths):

            def warn(message: str, path: Path = path) -> None:
                warnings[message].append(path)

            try:
                parts.append(read_table(_read_columns(path, layout, warn), layout, sensors, warn))
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
    finally:
        for message, (first, *others) in warnings.items():
            log.warning("%s%s: %s", first, f" and {len(others)} more" if others else "", message)
    return combine(parts, sensors, log.warning)


def _open_zip(path: Path, mode: str, encoding: str) -> IO[str]:
    members = [member for member in zipfile.Path(path).iterdir() if member.name != "__MACOSX"]
    if len(members) != 1 or members[0].is_dir():
        raise InputError("the archive must hold just one file: unpack it, and name its files")
    return members[0].open("r", encoding=encoding)


_OPENERS: dict[str, Callable[..., IO[str]]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstandard.open,
    ".zip": _open_zip,
}
_DAMAGE = (
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zstandard.ZstdError,
    pl.exceptions.PolarsError,
)


def _read_columns(path: Path, layout: Layout, warn: Warn) -> Columns:
    opener = _OPENERS.get(path.suffix.lower())
    kind = Path(path.stem if opener else path).suffix.lower()
    if kind in {".xlsx", ".xls", ".ods"}:
        raise InputError("workbooks are not read: save the sheet as CSV")
    try:
        if kind in {".parquet", ".pq"}:
            with path.open("rb") as binary:
                return columns_of(pl.read_parquet(binary))
        with (opener or open)(path, "rt", encoding=layout.encoding) as file:
            first_line = file.readline().removeprefix("\N{BYTE ORDER MARK}")
            if kind in {".jsonl", ".ndjson", ".json"} or first_line.startswith('{"'):
                return columns_of(_read_json_lines(chain([first_line], file), warn))
            cells = read_delimited(file, first_line, layout, warn)
            return [(column[0], column[1:]) for column in cells]
    except UnicodeError as error:
        raise InputError(
            f"the file is not {layout.encoding} text: name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16"
        ) from error
    except OSError as error:
        raise InputError(f"{error.strerror or error}: name a readable data file") from error
    except _DAMAGE as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"the file is damaged ({reason}): copy or export it again") from error


def _read_json_lines(lines: Iterable[str], warn: Warn) -> pl.DataFrame:
    broken: list[int] = []

    def records() -> Iterator[dict[str, str | None]]:
        for number, line in enumerate(lines, 1):
            try:
                yield _flatten(_decode_json(line))
            except (ValueError, AttributeError, RecursionError):
                if line.strip():
                    broken.append(number)

    chunks, remaining = [], records()
    while chunk := list(islice(remaining, _RECORDS_PER_CHUNK)):
        names = dict.fromkeys(chain.from_iterable(chunk), pl.String)
        chunks.append(pl.DataFrame({name: [r.get(name) for r in chunk] for name in names}, names))
    if not chunks or len(broken) > sum(map(len, chunks)):
        cause = f"line {broken[0]} is not a JSON object" if broken else "the file is empty"
        raise InputError(f"{cause}: write one JSON object on each line")
    if broken:
        warn(f"left out {len(broken)} line(s) with no JSON object, the first at line {broken[0]}")
    return pl.concat(chunks, how="diagonal")


def _flatten(record: dict[str, Any], prefix: str = "") -> dict[str, str | None]:
    cells: dict[str, str | None] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            cells |= _flatten(value, f"{prefix}{name}.")
        else:
            cells[prefix + name] = None if value is None else str(value)
    return cells
