"""A comparison as text: the table, and which detector to use."""

from collections.abc import Sequence

from offkilter.data.text import format_figure
from offkilter.model.grading import Grade
from offkilter_training.compare import Entry, Refusal, Trial

AS_GOOD = 0.03  # merits closer than this are taken as equal
FEW_FAULTS = 10

_COLUMNS = {
    "faults caught": ("faults", "caught"),
    "median delay": ("median", "delay"),
    "false incidents": ("false", "incidents"),
    "false per asset per week": ("per asset", "per week"),
    "F1": ("", "F1"),
    "average precision": ("average", "precision"),
    "ROC-AUC": ("", "ROC-AUC"),
}


def merit(grade: Grade) -> float:
    """The mean of three views: F1 of incidents, F1 of rows, and average precision."""
    chances = grade.caught + grade.faults + len(grade.false_incidents)
    of_incidents = 2 * grade.caught / chances if chances else 0
    return (of_incidents + (grade.f1 or 0) + (grade.average_precision or 0)) / 3


def recommend(entries: Sequence[Entry]) -> str:
    """Of the detectors that are as good as the best, `baseline`, or else the cheapest."""
    useful = [entry for entry in entries if entry.grade.caught]
    if not useful:
        return "No recommendation: no detector caught a fault."
    best = max(useful, key=lambda entry: merit(entry.grade))
    equals = [entry for entry in useful if merit(entry.grade) >= merit(best.grade) - AS_GOOD]
    chosen = min(equals, key=lambda e: (e.detector != "baseline", e.reading_microseconds))
    if len(entries) == 1:
        reason = "It is the only one that was graded."
    elif chosen.detector == "baseline":
        reason = "It is as good as any network here, so none is worth its cost."
    elif chosen is best:
        reason = "It has the highest merit."
    else:
        reason = f"It is as good as {best.detector}, and costs less per reading."
    return f"Recommended: --detector {chosen.detector}. {reason}"


def describe(trial: Trial, outcomes: Sequence[Entry | Refusal]) -> str:
    entries = [outcome for outcome in outcomes if isinstance(outcome, Entry)]
    entries.sort(key=lambda entry: -merit(entry.grade))
    refusals = [outcome for outcome in outcomes if isinstance(outcome, Refusal)]
    later = int(trial.later.sum())
    lines = [
        f"Trained on the earlier {len(trial.later) - later} rows of "
        f"{len(trial.readings.assets)} asset(s), and graded on the later {later}."
    ]
    if trial.injected:
        lines.append(
            "No fault is labelled in those, so accuracy is graded on injected faults, which real "
            "ones may not resemble.\nEvery incident in the unchanged rows counts as false."
        )
    lines += ["", *_table(entries, refusals), ""]
    for entry in entries:
        if entry.learned_injected:
            edge = ", the same kinds that it is graded on" if trial.injected else ""
            lines.append(f"{entry.detector} learned from injected faults{edge}.")
    if entries and entries[0].grade.faults < FEW_FAULTS:
        lines.append(f"With only {entries[0].grade.faults} fault(s), the order may be chance.")
    return "\n".join([*lines, recommend(entries)])


def _table(entries: Sequence[Entry], refusals: Sequence[Refusal]) -> list[str]:
    headings = [("", "detector"), ("", "merit"), *_COLUMNS.values()]
    headings += [("CPU us per", "reading"), ("training", "seconds")]
    rows: list[Sequence[str]] = [*zip(*headings, strict=True)]
    for entry in entries:
        figures = entry.grade.figures()
        accuracy = [format_figure(merit(entry.grade)), *(figures[name] for name in _COLUMNS)]
        costs = [f"{entry.reading_microseconds:.1f}", f"{entry.training_seconds:.0f}"]
        rows.append([entry.detector, *accuracy, *costs])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
    ]
    return lines + [f"{name:<{first}}  refused: {reason}" for name, reason in refusals]
