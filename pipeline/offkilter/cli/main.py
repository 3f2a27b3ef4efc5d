"""The commands, and how a user's mistake ends."""

import logging
import sys
from importlib.metadata import entry_points

import typer
from confluent_kafka import KafkaException

from offkilter.cli import asset, model
from offkilter.cli.backtest import backtest
from offkilter.cli.config import accept_config
from offkilter.cli.console import console
from offkilter.cli.demo import demo
from offkilter.cli.inspect import inspect
from offkilter.cli.replay import replay
from offkilter.cli.run import run
from offkilter.cli.watch import watch
from offkilter.errors import InputError


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Anomaly detection for sensor streams on Kafka.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    # Training joins through entry points, so that serving never imports it.
    training = [entry.load() for entry in entry_points(group="offkilter.commands")]
    for command in (demo, inspect, *training, backtest, run, replay, watch, console):
        app.command()(command)
    for name, description, commands in (
        ("asset", "See and steer what running workers do with an asset.", asset.COMMANDS),
        ("model", "See and change the models of running workers.", model.COMMANDS),
    ):
        group = typer.Typer(help=description, no_args_is_help=True, rich_markup_mode=None)
        for command in commands:
            group.command()(command)
        app.add_typer(group, name=name)
    return app


def main() -> None:
    logging.basicConfig(format="%(levelname)s %(message)s")
    logging.getLogger("offkilter").setLevel(logging.INFO)
    command = typer.main.get_command(build_app())
    accept_config(command)
    try:
        command(prog_name="offkilter")
    except (InputError, OSError) as error:
        print(f"offkilter: {error}", file=sys.stderr)
        sys.exit(2)
    except KafkaException as error:
        print(f"offkilter: Kafka failed: {error.args[0].str()}", file=sys.stderr)
        sys.exit(1)
