"""The two pages: what each shows of a board that may hold too much to show."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, get_args
from urllib.parse import urlencode

import msgspec
from jinja2 import ChoiceLoader, PackageLoader

from offkilter.console.board import Board, Snapshot
from offkilter.console.figures import all_plots, leading_plots
from offkilter.protocol.events import KINDS
from offkilter.protocol.status import Activity, Status
from offkilter.report.markup import TEMPLATES as REPORT_TEMPLATES

ASSETS_A_PAGE, OPEN_A_PAGE, CLOSED_A_PAGE, ACTIONS_A_PAGE = 24, 8, 4, 6

TEMPLATES = REPORT_TEMPLATES.overlay(
    loader=ChoiceLoader([PackageLoader("offkilter.console"), PackageLoader("offkilter.report")])
)

# What an asset can be, worst first: the kinds of its open incidents, and what it is doing.
_CONDITIONS = [*KINDS, *reversed(get_args(Activity))]
_RANK = {condition: rank for rank, condition in enumerate(_CONDITIONS)}


class View(msgspec.Struct, omit_defaults=True, frozen=True):
    """The query string: which assets to show, and the page of each list."""

    search: str = ""
    asset: str | None = None
    show: str = ""  # a condition
    fleet: int = 1
    open: int = 1
    closed: int = 1
    actions: int = 1

    def link(self, **changes: Any) -> str:
        return "./?" + urlencode(msgspec.to_builtins(msgspec.structs.replace(self, **changes)))

    def names(self, asset: str) -> bool:
        return self.asset in (None, asset) and self.search.casefold() in asset.casefold()


class _Asset(NamedTuple):
    rank: int
    name: str
    conditions: list[str]
    status: Status | None  # none until the worker's next checkpoint


class _Page(NamedTuple):
    items: Sequence[Any]
    number: int
    pages: int
    total: int


def overview(board: Board, view: View) -> str:
    now = board.snapshot()
    fleet = [asset for asset in _fleet(now) if view.names(asset.name)]
    chosen = [asset for asset in fleet if not view.show or view.show in asset.conditions]
    names = {asset.name for asset in chosen}
    counts = Counter(condition for asset in fleet for condition in asset.conditions)
    opened = _page(
        [report for report in now.open if report.incident.asset in names],
        lambda report: (-report.changed, report.id),
        view.open,
        OPEN_A_PAGE,
    )
    closed = _page(
        [report for report in now.closed if report.incident.asset in names],
        lambda report: (-report.incident.closed, report.id),
        view.closed,
        CLOSED_A_PAGE,
    )
    actions = [
        action
        for action in now.actions
        if view.names(action.subject) or (view.asset and fnmatchcase(view.asset, action.subject))
    ]
    return TEMPLATES.get_template("overview.html").render(
        view=view,
        first=View(view.search, view.asset),
        notices=board.notices(),
        assets=len(fleet),
        counts={c: counts[c] for c in _CONDITIONS if counts[c] or c in (*KINDS, view.show)},
        fleet=_page(chosen, lambda asset: asset[:2], view.fleet, ASSETS_A_PAGE),
        opened=opened,
        closed=closed,
        actions=_page(actions, lambda action: -action.time, view.actions, ACTIONS_A_PAGE),
        plots={r.id: leading_plots(r, board.rows(r.id)) for r in (*opened.items, *closed.items)},
    )


def incident_page(board: Board, id: str) -> str:
    """It fills in by itself if the incident is yet to be read."""
    report = board.report(id)
    return TEMPLATES.get_template("incident.html").render(
        view=View(),
        notices=board.notices(),
        report=report,
        stretches=all_plots(report, board.rows(id)) if report else [],
    )


def _fleet(now: Snapshot) -> list[_Asset]:
    conditions: dict[str, list[str]] = defaultdict(list)
    for report in now.open:
        conditions[report.incident.asset].append(report.incident.kind)
    ended = {(report.incident.asset, report.incident.kind) for report in now.closed}
    for name, _ in ended:
        conditions.setdefault(name, [])
    for name, status in now.statuses.items():
        # A status lags behind events, but knows of incidents that are older than the topic.
        conditions[name] += [*(k for k in status.open if (name, k) not in ended), status.activity]
    fleet = []
    for name, found in conditions.items():
        found = sorted(set(found), key=_RANK.__getitem__) if len(found) > 1 else found
        rank = _RANK[found[0]] if found else len(_RANK)
        fleet.append(_Asset(rank, name, found, now.statuses.get(name)))
    return fleet


def _page(items: list[Any], order: Callable[[Any], Any], number: int, size: int) -> _Page:
    pages = max(math.ceil(len(items) / size), 1)
    number = min(max(number, 1), pages)  # a list may shrink while it is looked at
    shown = sorted(items, key=order)[(number - 1) * size : number * size]
    return _Page(shown, number, pages, len(items))
