"""Influx line protocol, parsed to what Telegraf's JSON would say."""

import re
from typing import Any

from offkilter.formats.values import brief

# Every repeat is possessive, so that no text makes a match go back.
_NAME = r"(?:[^\\,= \n]++|\\.)++"
_TEXT = r"(?:[^\\, \n]++|\\.)++"
_VALUE = r'"(?:[^\\"]++|\\.)*+"|[^", \r\n]++'
_LINE = re.compile(
    rf"({_TEXT})((?:,{_NAME}={_TEXT})*+) ++"
    rf"({_NAME}=(?:{_VALUE})(?:,{_NAME}=(?:{_VALUE}))*+)"
    r"(?: ++(-?[0-9]++))?[ \r]*+(?:\n|\Z)"
)
_BLANK_OR_COMMENT = re.compile(r"\s++|#.*+")
_TAG = re.compile(rf",({_NAME})=({_TEXT})")
_FIELD = re.compile(rf"({_NAME})=({_VALUE})")
_ESCAPE = re.compile(r'\\([\\,= "])')
_TRUTHS = {"t": True, "true": True, "f": False, "false": False}


def parse_lines(message: bytes) -> Any:
    text, at, metrics = message.decode("utf-8-sig"), 0, []
    while at < len(text):
        if blank := _BLANK_OR_COMMENT.match(text, at):
            at = blank.end()
            continue
        if not (line := _LINE.match(text, at)):
            number = text.count("\n", 0, at) + 1
            raise ValueError(f"line {number} is not Influx line protocol: {brief(text[at:])}")
        name, tag_set, field_set, stamp = line.groups()
        tags, fields = _TAG.findall(tag_set), _FIELD.findall(field_set)
        if "\\" in line[0]:
            name = _plain(name)
            tags, fields = ([(_plain(k), _plain(v)) for k, v in pairs] for pairs in (tags, fields))
        values = {field: _typed(value) for field, value in fields}
        metrics.append({"name": name, "tags": dict(tags), "fields": values, "timestamp": stamp})
        at = line.end()
    return metrics[0] if len(metrics) == 1 else metrics


def _plain(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)


def _typed(value: str) -> float | str:
    if value[0] == '"':
        return value[1:-1]
    try:
        return int(value[:-1]) if value[-1] in "iu" else float(value)
    except ValueError:
        if (truth := _TRUTHS.get(value.lower())) is None:
            raise ValueError(f"the field value {brief(value)} is not line protocol") from None
        return truth
