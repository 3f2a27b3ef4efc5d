"""The manual's diagram of incidents, from the engine's table of transitions."""

from offkilter.engine.incidents.transitions import INACTIVE, NO_EVENT, OPEN, PENDING, TRANSITIONS
from offkilter.protocol.events import KINDS

_PHASES = {INACTIVE: "none", PENDING: "pending", OPEN: "open"}
_EVENTS = ["opened", "updated", "closed"]


def incident_diagram() -> str:
    """Mermaid draws only one loop on a state, so arrows with the same ends share a label."""
    lines = ["```mermaid", "stateDiagram-v2", "  direction LR"]
    for number, kind in enumerate(KINDS):
        arrows: dict[tuple[int, int, int], list[str]] = {}
        for each in TRANSITIONS:
            if each.kind == number:
                arrows.setdefault((each.phase, each.next_phase, each.event), []).append(each.when)
        lines.append(f"  state {kind} {{")
        for phase in sorted({phase for phase, _, _ in arrows}):
            lines.append(f'    state "{_PHASES[phase]}" as {kind}_{_PHASES[phase]}')
        for (start, end, event), whens in arrows.items():
            label = ", or ".join(whens) + ("" if event == NO_EVENT else f" ({_EVENTS[event]})")
            lines.append(f"    {kind}_{_PHASES[start]} --> {kind}_{_PHASES[end]}: {label}")
        lines.append("  }")
    return "\n".join([*lines, "```"])
