"""The page of detector settings, from the descriptions of their fields."""

import json

from offkilter_training.detector import Settings
from offkilter_training.detectors import DETECTORS, detector_type

INTRODUCTION = """\
# Detector settings

Give a setting as `offkilter train --set NAME=VALUE`, with the value in YAML; under `set:` in a
`--config` file; or in Python as `train(frame, settings={...})`. The model's manifest records them.
"""


def section(title, settings_type, shown_elsewhere):
    defaults = settings_type().model_dump(mode="json")
    rows = [
        f"| `{name}` | `{json.dumps(defaults[name])}` | {field.description} |\n"
        for name, field in settings_type.model_fields.items()
        if repr(field) != repr(shown_elsewhere.get(name))
    ]
    header = f"\n## {title}\n\n| Setting | Default | Meaning |\n|---|---|---|\n"
    return header + "".join(rows) if rows else ""


def settings_page():
    own = [
        section(f"`{name}`", detector_type(name).settings_type, Settings.model_fields)
        for name in DETECTORS
    ]
    return INTRODUCTION + section("Every detector", Settings, {}) + "".join(own)
