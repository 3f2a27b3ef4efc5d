"""Writes the schemas and the generated parts of the manual: python -m tools.generate"""

import re
from pathlib import Path

from tools.incident_diagram import incident_diagram
from tools.schemas import MESSAGES, schema_text
from tools.settings_page import settings_page

ROOT = Path(__file__).parents[1]


def generated_files() -> dict[Path, str]:
    """What each file should hold. A test compares it with what the file does hold."""
    files = {ROOT / "schemas" / name: schema_text(message) for name, message in MESSAGES.items()}
    incidents = ROOT / "docs/incidents.md"
    drawn = re.sub(r"(?s)```mermaid\n.*?```", lambda _: incident_diagram(), incidents.read_text())
    return files | {ROOT / "docs/settings.md": settings_page(), incidents: drawn}


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text)
