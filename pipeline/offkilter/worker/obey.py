"""What each of an operator's commands does."""

from offkilter.data.columns import LATEST, format_time
from offkilter.engine import controls
from offkilter.engine.engine import Engine
from offkilter.engine.events import Event
from offkilter.engine.timing import NEVER
from offkilter.errors import InputError
from offkilter.worker.commands import Command
from offkilter.worker.models import Models
from offkilter.worker.stored import Rollout


def control_asset(command: Command, engine: Engine) -> tuple[str, list[Event]]:
    """Returns what was done, in words, and the events of the incidents that it closed."""
    asset = command.subject
    match command.action:
        case "accept":
            return "its present level is its new normal", controls.accept(engine, asset)
        case "freeze":
            controls.set_frozen(engine, asset, True)
            return "it learns nothing until it is unfrozen", []
        case "unfreeze":
            controls.set_frozen(engine, asset, False)
            return "it learns again", []
        case "reset":
            controls.reset(engine, asset, command.time)
            return "it has forgotten what it learned", []
        case "mute":
            start = controls.latest_time(engine, asset) or command.time
            until = command.until or min(start + command.length, int(LATEST))
            controls.mute(engine, asset, until)
            return f"nothing is scored or learned up to {format_time(until)}", []
        case _:
            controls.mute(engine, asset, NEVER)
            return "it is scored again", []


def roll_out(
    command: Command, promotions: list[Rollout], models: Models
) -> tuple[str, list[Rollout]]:
    """Returns what is to be done, and the promotions that then stand. InputError refuses it."""
    rollout = Rollout(command.subject, command.version)
    if command.action == "promote":
        trained = models.promoted(command.version)
        return f"{trained.detector} {trained.version} serves", [*promotions, rollout]
    if rollout not in promotions:
        raise InputError(f"{command.version} is not promoted for {command.subject!r}")
    latest = len(promotions) - 1 - promotions[::-1].index(rollout)
    return f"{command.version} is withdrawn", promotions[:latest] + promotions[latest + 1 :]
