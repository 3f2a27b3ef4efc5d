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

    @property
    def changelog(self) -> str:
        return f"{self.group}-assets-changelog"

    @property
    def dead_letters(self) -> str:
        return f"{self.group}-dead-letters"
