"""Fills the templates. Everything is escaped, since names come from users' data."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from offkilter.data.columns import format_time
from offkilter.data.text import format_duration

TEMPLATES = Environment(
    loader=PackageLoader("offkilter.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "moment": lambda time: format_time(int(time))[:19].replace("T", " "),
    "duration": lambda microseconds: format_duration(microseconds / 1e6),
    "thousands": "{:,}".format,
}


def render(template: str, **context: Any) -> Markup:
    return Markup(TEMPLATES.get_template(template).render(context))
