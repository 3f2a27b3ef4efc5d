"""Figures and durations as people read them."""


def format_figure(figure: float | None, pattern: str = ".3f") -> str:
    return "undefined" if figure is None else format(figure, pattern)


def format_duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:.3g} s"
