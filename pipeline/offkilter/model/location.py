"""Where a model lives: in a folder, or at a URI that fsspec can reach."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import fsspec

from offkilter.engine.artifact import ModelArtifact
from offkilter.errors import InputError
from offkilter.model.folder import check_destination, read_folder, write_folder
from offkilter.model.format import MANIFEST

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"} | dict.fromkeys(
    ("az", "abfs", "abfss"), "azure"
)
# A query, a password, or a user name. What looks like one in Azure's URIs names the container.
_CREDENTIALS = re.compile(r"\?|://[^/]*:.*@|(?<!abfs)(?<!abfss)://[^/]*@", re.DOTALL)


def load_model(location: str) -> ModelArtifact:
    """The model, with its hashes checked."""
    if not _is_uri(location):
        return read_folder(Path(location))
    with _mirror(location, "read") as (store, remote, local):
        with suppress(FileNotFoundError):  # `read_folder` says what is missing
            store.get_file(f"{remote}/{MANIFEST}", str(local / MANIFEST))
            for name in _listed(local / MANIFEST):
                store.get_file(f"{remote}/{name}", str(local / name))
        return read_folder(local)


def check_location(location: str) -> None:
    """Refuse, before any training, a place that is out of reach or holds anything but a model."""
    if not _is_uri(location):
        return check_destination(Path(location))
    with _mirror(location, "write to") as (store, remote, local):
        with suppress(FileNotFoundError):
            for path in store.ls(remote, detail=False, refresh=True):
                if path.rstrip("/") != remote or store.isfile(path):  # not a folder's own marker
                    (local / PurePosixPath(path).name).touch()
        return check_destination(local)


def save_model(trained: ModelArtifact, location: str) -> None:
    """At a URI the manifest goes last, so that an unfinished upload never loads."""
    if not _is_uri(location):
        return write_folder(trained, Path(location))
    check_location(location)
    with _mirror(location, "write to") as (store, remote, local):
        write_folder(trained, local)
        # The arrays go first: by them `check_destination` knows an unfinished model.
        for file in sorted(local.iterdir(), key=lambda f: (f.name == MANIFEST, f.suffix)):
            store.put_file(str(file), f"{remote}/{file.name}")
    return None


def _is_uri(location: str) -> bool:
    return "://" in location


@contextmanager
def _mirror(uri: str, verb: str) -> Iterator[tuple[Any, str, Path]]:
    """A file system, the model's path in it, and an empty local folder that stands in for it."""
    if _CREDENTIALS.search(uri):
        raise InputError(
            "a model's URI may hold no credentials or query, which would show in process lists "
            "and logs: give them in the storage's own environment variables"
        )
    with tempfile.TemporaryDirectory(prefix="offkilter-") as scratch:
        local = Path(scratch, "model").resolve()
        local.mkdir()
        try:
            store, remote = _file_system(uri)
            yield store, remote.rstrip("/"), local
        except InputError as error:
            raise InputError(str(error).replace(str(local), uri)) from error
        except Exception as error:  # each back end has errors of its own
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise InputError(
                f"cannot {verb} {uri} ({cause}): check the URI and the storage's credentials"
            ) from error


def _file_system(uri: str) -> Any:
    scheme = uri.partition("://")[0]
    try:
        return fsspec.url_to_fs(uri, **({"auto_mkdir": True} if scheme == "file" else {}))
    except ImportError as error:
        if extra := _EXTRAS.get(scheme):
            raise InputError(
                f'{scheme}:// needs the {extra} extra: in a clone, pip install ".[{extra}]"'
            ) from error
        raise InputError(f"cannot open {uri}: {error}") from error


def _listed(manifest: Path) -> list[str]:
    """The files beside the manifest that it names: none if it is damaged."""
    with suppress(ValueError, KeyError, TypeError):
        names = json.loads(manifest.read_bytes())["sha256"]
        return [name for name in names if re.fullmatch(r"\w[\w.-]*", name)]
    return []
