"""python -m benchmarks.papers --data DIR [PAPER ...]"""

import argparse
import logging
from importlib import import_module
from pathlib import Path

PAPERS = ("goad", "m2n2", "gdn", "srnn", "ptad")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.papers", description="Reproduce the papers' experiments."
    )
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument(
        "papers", nargs="*", metavar="PAPER", help=f"any of {', '.join(PAPERS)}; all by default"
    )
    arguments = parser.parse_args()
    if unknown := [paper for paper in arguments.papers if paper not in PAPERS]:
        parser.error(f"there is no paper {unknown[0]!r}: choose from {', '.join(PAPERS)}")
    if not arguments.data.is_dir():
        parser.error(f"--data {arguments.data} is not a folder")

    # These sets have many constant sensors, and every training run would warn of each.
    logging.getLogger("offkilter_training").setLevel(logging.ERROR)
    for paper in arguments.papers or PAPERS:
        print(f"## {paper.upper()}\n", flush=True)
        import_module(f"benchmarks.papers.{paper}").run(arguments.data)
        print(flush=True)


if __name__ == "__main__":
    main()
