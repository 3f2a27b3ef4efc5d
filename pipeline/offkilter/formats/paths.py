"""Paths to the parts of a record, compiled once to functions.

A path is looked up in scopes: the item being read, each object around it, and last the record.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import Any

from offkilter.errors import InputError
from offkilter.formats.values import as_name


class Source(Enum):
    """Where a path starts, if not at a field. No field of a message can be taken for one."""

    KEY = "@key"  # as text
    KEY_BODY = "@key."  # parsed as a message is
    HEADER = "@header."
    MESSAGE = "@message."
    NAME = "@name"  # of the member that `*` has reached

    __hash__ = object.__hash__  # Enum's own is Python code, and these are looked up per record


Scopes = tuple[Any, ...]
Find = Callable[[Scopes], Any]  # gives None for what is null or absent
Steps = tuple[Source | str, ...]


class Path:
    """`a.b` descends, `a+b` joins two names, and `a|b` takes the first that is there."""

    def __init__(self, option: str, text: str) -> None:
        self.label = f"`{text}` ({option})"
        self.routes: list[Steps] = []
        try:
            choices = [[*map(self._compile, _split(one, "+"))] for one in _split(text, "|")]
        except ValueError as error:
            raise InputError(f"{option} {text!r} is not a path: {error}") from None
        self.find = _first([_joined(parts, self.label) for parts in choices])

    def _compile(self, text: str) -> Find:
        if text.startswith("="):
            constant = as_name(_unescape(text[1:]), "what follows `=`")
            return lambda _: constant
        self.routes.append(steps := _steps(text))
        return _finder(steps)


def items_at(text: str, skipped: Callable[[Scopes], bool]) -> Callable[[Scopes], Iterator[Scopes]]:
    """Walks down a message, and through each array on the way, to the items that hold values."""
    route = _split(text, ".") if text else []
    if "" in route or any(len(_split(text, mark)) > 1 for mark in "|+"):
        raise InputError(f"--each {text!r} is not one path, such as devices.readings")
    plan = [(step, _unescape(step.removesuffix("?"))) for step in route]

    def walk(scopes: Scopes, depth: int = 0, listed: bool = False) -> Iterator[Scopes]:
        here, around = scopes[0], scopes[1:]
        if type(here) is list and not listed:
            for item in here:
                yield from walk((item, *around), depth, listed=True)
        elif depth == len(plan):
            yield scopes
        else:
            step, name = plan[depth]
            if step == "*" and type(here) is dict:
                # The members are no scope: one of them may be called Status or Timestamp.
                for member, item in here.items():
                    yield from walk((item, {Source.NAME: member}, *around), depth + 1)
            elif type(here) is dict and (inner := here.get(name)) is not None:
                yield from walk((inner, *scopes), depth + 1)
            elif step.endswith("?"):
                yield from walk(scopes, depth + 1, listed)
            elif not (skipped(scopes) or (listed and depth)):  # a batch may hold a keep-alive
                raise ValueError(f"the message has no `{name}` (--each)")

    return walk


def _split(text: str, mark: str) -> list[str]:
    """At each `mark` that no backslash escapes."""
    parts = [""]
    for piece in re.findall(r"(?s)\\.|.", text):
        if piece == mark:
            parts.append("")
        else:
            parts[-1] += piece
    return parts


def _unescape(text: str) -> str:
    return re.sub(r"(?s)\\(.)", r"\1", text)


def _steps(text: str) -> Steps:
    if text == ".":
        return ()
    if text in ("@key", "@key.", "@name"):
        return (Source(text),)
    first, *rest = _split(text, ".")
    if not all([first, *rest]) or text in ("@header", "@message"):
        raise ValueError("a name is missing")
    if first == "@header":
        return Source.HEADER, _unescape(".".join(rest))
    start = Source(f"{first}.") if first in ("@key", "@message") else _unescape(first)
    return start, *map(_unescape, rest)


def _finder(steps: Steps) -> Find:
    if not steps:
        return lambda scopes: scopes[0]
    first, *rest = steps

    def find(scopes: Scopes) -> Any:
        for scope in scopes:
            if type(scope) is dict and first in scope:
                return _descend(scope[first], rest) if rest else scope[first]
        return None

    if isinstance(first, str) and first.isdecimal():  # the item may be an array
        return lambda scopes: _descend(scopes[0], steps)
    return find


def _descend(value: Any, steps: Sequence[Any]) -> Any:
    for step in steps:
        if type(value) is dict:
            value = value.get(step)
        elif type(value) is list and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def _first(choices: list[Find]) -> Find:
    def find(scopes: Scopes) -> Any:
        for choice in choices:
            if (found := choice(scopes)) is not None:
                return found
        return None

    return find if len(choices) > 1 else choices[0]


def _joined(parts: list[Find], label: str) -> Find:
    what = f"each part of {label}"

    def find(scopes: Scopes) -> str | None:
        found = [part(scopes) for part in parts]
        return None if None in found else ".".join([as_name(name, what) for name in found])

    return find if len(parts) > 1 else parts[0]
