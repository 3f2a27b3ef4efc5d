"""Lets every option come from an `OFFKILTER_*` variable or from `--config FILE`.

The command line wins over a variable, and a variable over the file.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
import yaml
from typer.core import TyperGroup, TyperOption

from offkilter.errors import InputError


def accept_config(root: Any) -> None:
    """Give each option of each command its variable, and each command a `--config`."""
    commands = list(_leaves(root))
    known = {key for command in commands for key in _options(command)}

    def apply(context: typer.Context, path: str | None) -> None:
        if path:
            options = _options(context.command)
            context.default_map = {
                str(options[key].name): _as_typed(value, options[key])
                for key, value in _read(Path(path), known).items()
                if key in options and value is not None  # one file may serve several commands
            }

    def takes_config(
        config: str = typer.Option(
            None,
            metavar="FILE",
            help="Take options from this YAML file.",
            is_eager=True,
            expose_value=False,
            callback=apply,
        ),
    ) -> None:
        """Typer builds options only from signatures."""

    donor = typer.Typer(add_completion=False)
    donor.command()(takes_config)
    for command in commands:
        command.params += typer.main.get_command(donor).params
        for key, option in _options(command).items():
            option.envvar = f"OFFKILTER_{key.upper()}"


def _leaves(command: Any) -> Iterator[Any]:
    if isinstance(command, TyperGroup):
        for member in command.commands.values():
            yield from _leaves(member)
    else:
        yield command


def _options(command: Any) -> dict[str, TyperOption]:
    return {_key(p.opts[0]): p for p in command.params if isinstance(p, TyperOption)}


def _key(name: object) -> str:
    return str(name).lstrip("-").replace("-", "_").lower()


def _read(path: Path, known: set[str]) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `option: value` lines")
    if unknown := [name for name in content if _key(name) not in known]:
        raise InputError(f"{path} sets {unknown}, which no command has: see `offkilter --help`")
    return {_key(name): value for name, value in content.items()}


def _as_typed(value: Any, option: TyperOption) -> str | list[str]:
    """A YAML value as it would have been typed on the command line."""
    if isinstance(value, dict):
        value = [f"{k}={yaml.safe_dump(v, default_flow_style=True)}" for k, v in value.items()]
    items = [str(item) for item in (value if isinstance(value, list) else [value])]
    return items if option.multiple else ",".join(items)
