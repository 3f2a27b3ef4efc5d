"""What a worker is told."""

from dataclasses import dataclass

from offkilter.engine.graphs import Device
from offkilter.kafka.cluster import EVENTS_TOPIC, READINGS_TOPIC


@dataclass(frozen=True)
class WorkerSettings:
    input: str = READINGS_TOPIC
    output: str = EVENTS_TOPIC
    group: str = "offkilter"
    device: Device = "auto"
    http_port: int | None = None
    checkpoint_seconds: float = 30  # the most work that a crash makes the next owner repeat
    session_seconds: float = 10  # of silence, after which the group replaces a worker
    most_assets: int = 100_000  # in memory; past this, no new asset is admitted

    @property
    def changelog(self) -> str:
        return f"{self.group}-assets-changelog"

    @property
    def dead_letters(self) -> str:
        return f"{self.group}-dead-letters"
