"""What a user says about their messages. The formats are presets of the same few settings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args

from offkilter.errors import InputError

Format = Literal[
    "default", "json", "telegraf", "influx", "connect", "kepware", "opcua", "thingsboard"
]
TimeUnit = Literal["s", "ms", "us", "ns"]

REGISTRY_PASSWORD_VARIABLE = "OFFKILTER_REGISTRY_PASSWORD"

_JSON = {"asset_field": "asset|device|device_id|deviceId", "time_field": "ts|timestamp|time"}
_TELEGRAF = {
    "each": "metrics?",
    "asset_field": "tags.asset|tags.device|tags.device_id",  # never `host`, which is the collector
    "time_field": "timestamp",
    "value_field": "fields",
    "quality_field": "fields.Quality|fields.quality",
    "good_quality": "opcua",
}
_NO_OPCUA_DATA = "keepalive", "event", "metadata", "status", "connection", "application"
PRESETS: dict[Format, dict[str, Any]] = {
    "default": {"asset_field": "asset", "time_field": "ts", "value_field": "values"},
    "json": _JSON,
    "connect": _JSON,
    "telegraf": _TELEGRAF,
    "influx": _TELEGRAF,
    "kepware": {
        "each": "values",
        "sensor_field": "id",
        "tag_pattern": r"(?P<asset>.+)\.(?P<sensor>[^.]+)",
        "time_field": "t|timestamp",
        "value_field": "v",
        "quality_field": "q",
    },
    "opcua": {
        "each": "Messages?.Payload.*",
        "skip": tuple(f"MessageType=ua-{kind}" for kind in _NO_OPCUA_DATA),
        "asset_field": "DataSetWriterName|PublisherId+DataSetWriterId|DataSetWriterId",
        "sensor_field": "@name",
        "time_field": "SourceTimestamp|ServerTimestamp|Timestamp",
        "value_field": "Value.Body|Value|Body|.",
        "quality_field": "Status|StatusCode",
        "good_quality": "opcua",
    },
    "thingsboard": {
        "asset_field": "@header.tb_msg_md_deviceName|@key",
        "time_field": "ts|@header.tb_msg_md_ts",
    },
}


@dataclass(frozen=True)
class Shape:
    """None leaves a setting to the format, and empty text switches the format's setting off."""

    format: Format = "default"
    each: str | None = None
    skip: Sequence[str] = ()
    asset_field: str | None = None
    sensor_field: str | None = None
    tag_pattern: str | None = None
    time_field: str | None = None
    time_unit: TimeUnit | None = None
    value_field: str | None = None
    quality_field: str | None = None
    good_quality: str | None = None
    registry_url: str | None = None
    registry_username: str | None = None
    registry_password_file: Path | None = None
    registry_ca: Path | None = None

    def __post_init__(self) -> None:
        skip = [self.skip] if isinstance(self.skip, str) else self.skip or ()
        object.__setattr__(self, "skip", tuple(skip))
        if self.format not in PRESETS:
            raise InputError(f"--format must be one of {', '.join(PRESETS)}")
        if self.time_unit not in (None, *get_args(TimeUnit)):
            raise InputError(f"--time-unit must be one of {', '.join(get_args(TimeUnit))}")

    @property
    def keyed_by_asset(self) -> bool:
        """Whether the record's key is its one asset, so that one partition has all of that."""
        as_default = self.format == "default" and not self.each
        asset = self.resolved().asset_field
        return asset == "@key" or (as_default and asset == "asset")

    @property
    def tag_parts(self) -> set[str]:
        """The names of the groups in the tag pattern."""
        try:
            return set(re.compile(self.tag_pattern or "").groupindex)
        except re.error as error:
            raise InputError(f"--tag-pattern is not a regular expression: {error}") from error

    def resolved(self) -> Self:
        """With the format's settings wherever the user has said nothing."""
        preset = PRESETS[self.format]
        unsaid = {field.name for field in fields(self) if getattr(self, field.name) is None}
        shape = replace(
            self,
            skip=(*preset.get("skip", ()), *self.skip),
            **{name: value for name, value in preset.items() if name in unsaid},
        )
        if "asset_field" in unsaid and "asset" in shape.tag_parts:
            shape = replace(shape, asset_field=None)
        usual_value = "value" if shape.sensor_field else "values|."
        return replace(shape, value_field=shape.value_field or usual_value)
