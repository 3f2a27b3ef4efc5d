"""What a worker is told."""

from dataclasses import dataclass, field

from offkilter.engine.graphs import Device
from offkilter.formats.shape import Shape
from offkilter.kafka.cluster import EVENTS_TOPIC, READINGS_TOPIC


@dataclass(frozen=True)
class WorkerSettings:
    input: str = READINGS_TOPIC  # comma-separated
    output: str = EVENTS_TOPIC
    group: str = "offkilter"
    shape: Shape = field(default_factory=Shape)
    rekey: bool | None = None  # None leaves it to the shape, and has each record's key checked
    scores: str | None = None
    device: Device = "auto"
    http_host: str = "127.0.0.1"
    http_port: int | None = None
    grace_seconds: float | None = None  # in place of the model's
    silence_seconds: float | None = None
    checkpoint_seconds: float = 30  # the most work that a crash makes the next owner repeat
    session_seconds: float = 10  # of silence, after which the group replaces a worker
    most_assets: int = 100_000  # in memory; past this, no new asset is admitted

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, self.input.split(",")))))

    @property
    def rekeys(self) -> bool:
        wanted = not self.shape.keyed_by_asset if self.rekey is None else self.rekey
        return wanted or len(self.inputs) > 1

    @property
    def scored(self) -> str:
        """The topic in which each asset has one partition."""
        return f"{self.group}-rekeyed" if self.rekeys else self.inputs[0]

    @property
    def changelog(self) -> str:
        return f"{self.group}-assets-changelog"

    @property
    def dead_letters(self) -> str:
        return f"{self.group}-dead-letters"

    @property
    def traces(self) -> str:
        return f"{self.group}-traces"

    @property
    def models(self) -> str:
        return f"{self.group}-models"

    @property
    def written(self) -> list[str]:
        topics = [self.output, self.dead_letters, self.traces, self.changelog]
        return topics + [self.scored] * self.rekeys + ([self.scores] if self.scores else [])

    @property
    def topics(self) -> list[str]:
        """All that must exist before it starts."""
        return self.inputs + self.written
