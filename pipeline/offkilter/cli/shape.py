"""The options that say what messages look like."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from offkilter.cli.options import Command, field_options, splice, text_option
from offkilter.formats.shape import REGISTRY_PASSWORD_VARIABLE, Format, Shape, TimeUnit

_PASSWORD_HELP = f"A file with its password. Or set {REGISTRY_PASSWORD_VARIABLE}."

_SHAPE_OPTIONS = {
    "format": Annotated[Format, Option(help="The kind of message. Other options override it.")],
    "each": text_option("PATH", "An array in the message, whose items are read in turn."),
    "skip": Annotated[
        list[str], Option(metavar="PATH=TEXT", help="Pass over what matches. Repeatable.")
    ],
    "asset_field": text_option("PATH", "The asset: a.b, @key, @header.NAME or =TEXT."),
    "sensor_field": text_option("PATH", "With one tag in a message or item, the tag's name."),
    "tag_pattern": text_option("REGEX", "Cuts (?P<asset>...) and (?P<sensor>...) from a tag."),
    "time_field": text_option("PATH", "The time. Where it is absent, Kafka's is used."),
    "time_unit": Annotated[TimeUnit | None, Option(help="Of epoch times, if size does not tell.")],
    "value_field": text_option("PATH", "The tag's value, or an object of sensors and values."),
    "quality_field": text_option("PATH", "The quality."),
    "good_quality": text_option("RULE", "`opcua`, `opcda`, or the good values, comma-separated."),
    "registry_url": text_option("URL", "The Schema Registry, for Avro and JSON Schema."),
    "registry_username": text_option("NAME", "Whom to log in to the registry as."),
    "registry_password_file": Annotated[Path | None, Option(help=_PASSWORD_HELP)],
    "registry_ca": Annotated[Path | None, Option(help="Trust this PEM file for the registry.")],
}


def takes_shape(command: Command) -> Command:
    """Replaces a command's `shape` parameter with an option for each field of `Shape`."""
    return splice(command, "shape", _checked_shape, field_options(Shape, _SHAPE_OPTIONS))


def _checked_shape(**settings: Any) -> Shape:
    from offkilter.formats.decoders import decoder

    shape = Shape(**settings)
    decoder(shape, None)  # so that a wrong setting ends the command before it connects
    return shape
