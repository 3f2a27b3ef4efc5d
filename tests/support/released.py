"""The changelog of an earlier release, with its input and what that release did next."""

import json

import msgspec
import polars as pl

import offkilter
from tests.fixtures import FORMAT_1

GROUP = "00000000"  # It is as long as a `Site`'s, which can therefore take its place in the bytes.
STARTED, PROMOTED = FORMAT_1 / "models" / "auto", FORMAT_1 / "models" / "m2n2"
SEQUEL = json.loads((FORMAT_1 / "changelog.json").read_text())


def changelog(group=GROUP):
    entries = msgspec.msgpack.decode((FORMAT_1 / "changelog.msgpack").read_bytes())
    return entries | {
        "0/0/progress": entries["0/0/progress"].replace(GROUP.encode(), group.encode())
    }


def input_records():
    """Return the key and value of each record, and whether it is a command."""
    return pl.read_parquet(FORMAT_1 / "input.parquet").rows()


def promoted_model():
    return offkilter.load(PROMOTED).trained
