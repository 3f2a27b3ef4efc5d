"""The names of the topics."""

from dataclasses import dataclass

READINGS_TOPIC = "sensor-readings"
EVENTS_TOPIC = "anomaly-events"
DEFAULT_GROUP = "offkilter"


@dataclass(frozen=True)
class GroupTopics:
    """The topics that one consumer group of workers writes."""

    group: str = DEFAULT_GROUP
    output: str = EVENTS_TOPIC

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
    def repartitioned(self) -> str:
        return f"{self.group}-rekeyed"
