"""Markdown output, a row at a time."""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path


def table(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def at_least(figure: float, target: float) -> str:
    return f"{figure:.2f} ({'meets' if figure >= target else 'MISSES'} {target:g} or more)"


def at_most(figure: float, target: float) -> str:
    return f"{figure:.2f} ({'meets' if figure <= target else 'MISSES'} {target:g} or less)"


def hardware(device: str) -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = named[1] if named else platform.machine()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    parts = [
        f"{len(os.sched_getaffinity(0))} cores of {processor}",
        f"{memory:.0f} GiB",
        f"Python {platform.python_version()}",
        f"Offkilter {version('offkilter')} on {device}",
    ]
    if device == "cuda":
        names = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        parts.append(subprocess.check_output(names, text=True).splitlines()[0])
    return ", ".join(parts)
