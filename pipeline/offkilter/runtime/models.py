"""Which model scores which asset."""

import dataclasses
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from offkilter.data.layout import listed
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.smoke_test import smoke_test
from offkilter.errors import InputError
from offkilter.protocol.commands import ModelCommand, Promote
from offkilter.protocol.state import Rollout
from offkilter.runtime.settings import WorkerSettings


class Route(NamedTuple):
    pattern: str  # It matches assets as a shell matches file names.
    trained: ModelArtifact


class ModelRegistry:
    """Owns a worker's models: those of its routes, and the promoted ones that it has fetched."""

    def __init__(
        self,
        routes: Sequence[Route],
        settings: WorkerSettings,
        fetch: Callable[[str], ModelArtifact],
    ) -> None:
        """`fetch` gets a promoted model by its version."""
        self._settings, self._fetch = settings, fetch
        self._routes = [Route(pattern, self._adjusted(trained)) for pattern, trained in routes]
        self._promoted: dict[str, ModelArtifact] = {}
        self.served = [route.trained for route in self._routes]
        self.started_with = [Rollout(pattern, trained.version) for pattern, trained in routes]

    @property
    def sensors(self) -> list[str] | None:
        """The sensors to decode. None means all, where each model has only a few of them."""
        sensors = list(dict.fromkeys(s for trained in self.served for s in trained.sensors))
        widest = max(len(trained.sensors) for trained in self.served)
        return sensors if len(sensors) <= 2 * widest else None

    def choose(self, asset: str, promotions: Sequence[Rollout]) -> ModelArtifact | None:
        """Return the latest promoted model that fits the asset, or else that of its first route."""
        own = next((t for pattern, t in self._routes if fnmatchcase(asset, pattern)), None)
        for pattern, version in reversed(promotions):
            if fnmatchcase(asset, pattern) and own and _fits(self.promoted(version), own):
                return self.promoted(version)
        return own

    def promoted(self, version: str) -> ModelArtifact:
        """Raises InputError if the model is damaged, does not run, or fits no route."""
        if version not in self._promoted:
            trained = self._adjusted(self._fetch(version))
            if not any(_fits(trained, served) for served in self.served):
                raise InputError(f"no served model has its sensors, {listed(trained.sensors)}")
            smoke_test(trained, self._settings.device)
            self._promoted[version] = trained
        return self._promoted[version]

    def plan_rollout(
        self, command: ModelCommand, promotions: list[Rollout]
    ) -> tuple[str, list[Rollout]]:
        """Return what the command does, in words, and the promotions that stand after it.

        Raises InputError if it must be refused.
        """
        rollout = Rollout(command.subject, command.version)
        if isinstance(command, Promote):
            trained = self.promoted(command.version)
            return f"{trained.detector} {trained.version} serves", [*promotions, rollout]
        if rollout not in promotions:
            raise InputError(f"{command.version} is not promoted for {command.subject!r}")
        latest = len(promotions) - 1 - promotions[::-1].index(rollout)
        return f"{command.version} is withdrawn", promotions[:latest] + promotions[latest + 1 :]

    def _adjusted(self, trained: ModelArtifact) -> ModelArtifact:
        settings = self._settings
        timing = trained.timing.adjusted(settings.grace_seconds, settings.silence_seconds)
        return dataclasses.replace(trained, timing=timing)


def _fits(trained: ModelArtifact, served: ModelArtifact) -> bool:
    return set(trained.sensors) == set(served.sensors)
