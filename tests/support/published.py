"""Records as a worker publishes them, made by hand. A row comes each second."""

import json

from offkilter.data.columns import format_time
from tests.support.backtests import SECOND, opening

ENVELOPE = {"specversion": "1.0", "id": "1", "source": "/offkilter"}


def event(asset, second=100, action="opened", at=None, sensor="flow", kind="anomaly", **data):
    """Of the incident `f"{asset} {kind} {second}"`."""
    made = opening(second, asset, kind, sensor)
    made["data"] |= {"model": {"detector": "auto", "version": "v1"}, **data}
    made |= ENVELOPE
    made |= {"type": f"offkilter.incident.{action}", "time": format_time((at or second) * SECOND)}
    return json.dumps(made).encode()


def audit(subject, type="asset.muted", second=100, by="operator", detail="for a rebuild"):
    made = ENVELOPE | {"id": f"{subject} {second}", "type": f"offkilter.{type}", "subject": subject}
    data = {"command": "c1", "by": by, "detail": detail}
    return json.dumps(made | {"time": format_time(second * SECOND), "data": data}).encode()


def trace(incident, seconds, sensors=("flow",)):
    """Each sensor's value is its second, and half of that is expected."""
    lines = {"actual": list(seconds), "expected": [second / 2 for second in seconds]}
    made = {"incident": incident, "asset": "any", "time": [second * SECOND for second in seconds]}
    return json.dumps(made | {"sensors": [{"name": name, **lines} for name in sensors]}).encode()
