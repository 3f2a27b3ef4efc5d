"""A worker's settings."""

from dataclasses import dataclass, field

from offkilter.engine.score.sessions import Device
from offkilter.formats.shape import Shape
from offkilter.protocol.topics import READINGS_TOPIC, GroupTopics


@dataclass(frozen=True)
class WorkerSettings(GroupTopics):
    input: str = READINGS_TOPIC  # Several are separated by commas.
    shape: Shape = field(default_factory=Shape)
    rekey: bool | None = None  # None leaves it to the shape, and has each record's key checked.
    scores: str | None = None
    device: Device = "auto"
    http_host: str = "127.0.0.1"
    http_port: int | None = None
    grace_seconds: float | None = None  # These two take the place of the model's.
    silence_seconds: float | None = None
    checkpoint_seconds: float = 30  # A crash makes the next owner repeat this much work at most.
    session_seconds: float = 10  # The group replaces a worker that is silent for this long.
    max_assets: int = 100_000  # With this many in memory, no new asset is admitted.

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, self.input.split(",")))))

    @property
    def rekeys(self) -> bool:
        wanted = not self.shape.keyed_by_asset if self.rekey is None else self.rekey
        return wanted or len(self.inputs) > 1

    @property
    def scored(self) -> str:
        """The topic in which all of an asset's readings are in one partition."""
        return self.repartitioned if self.rekeys else self.inputs[0]

    @property
    def written(self) -> list[str]:
        topics = [self.output, self.dead_letters, self.traces, self.changelog]
        return topics + [self.scored] * self.rekeys + ([self.scores] if self.scores else [])

    @property
    def topics(self) -> list[str]:
        """The topics that must exist before the worker starts."""
        return self.inputs + self.written
