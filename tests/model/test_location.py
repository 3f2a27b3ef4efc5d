"""Models at a path or a URI."""

import json
import sys
import uuid

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from s3fs import S3FileSystem

from offkilter.errors import InputError
from offkilter.model.location import check_location, load_model, save_model
from tests.fixtures import MODEL
from tests.support.storage import s3_server


@pytest.fixture(scope="module")
def trained():
    return load_model(str(MODEL))


@pytest.fixture
def s3(tmp_path, monkeypatch):
    with s3_server(tmp_path) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        S3FileSystem.clear_instance_cache()
        yield "s3://models"


@pytest.fixture
def memory():
    return f"memory://{uuid.uuid4().hex}"


@pytest.fixture(params=["path", "file", "memory", "s3"])
def location(request, tmp_path):
    local = {"path": str(tmp_path), "file": f"file://{tmp_path}"}
    return f"{local.get(request.param) or request.getfixturevalue(request.param)}/pump/1"


def write(location, content):
    with fsspec.open(location, "wb") as file:
        file.write(content)


def test_a_model_is_saved_replaced_loaded_and_checked(location, trained):
    with pytest.raises(InputError, match=f"{location} is not a model folder"):
        load_model(location)
    save_model(trained, location)
    save_model(trained, f"{location}/")
    loaded = load_model(location)
    assert (loaded.version, loaded.graphs) == (trained.version, trained.graphs)

    write(f"{location}/score.onnx", b"another graph")
    with pytest.raises(InputError, match=f"{location} is damaged .score.onnx does not match"):
        load_model(location)
    write(f"{location}/notes.txt", b"somebody's own")
    for taken in location, f"{location}/notes.txt":
        with pytest.raises(InputError, match="holds more than a model"):
            save_model(trained, taken)


@pytest.mark.parametrize("files_sent", range(4))
def test_an_unfinished_upload_does_not_load_and_can_be_repeated(
    memory, trained, files_sent, monkeypatch
):
    put, tries = MemoryFileSystem.put_file, iter(range(100))

    def unreliable(*arguments):
        if next(tries) == files_sent:
            raise ConnectionError("the line is cut")
        put(*arguments)

    monkeypatch.setattr(MemoryFileSystem, "put_file", unreliable)
    with pytest.raises(InputError, match=r"cannot write to .*the line is cut"):
        save_model(trained, memory)
    with pytest.raises(InputError, match="is not a model folder"):
        load_model(memory)
    save_model(trained, memory)
    assert load_model(memory).version == trained.version


@pytest.mark.parametrize("manifest", ["", "[]", '{"sha256": [1]}', '{"sha256": {"absent": ""}}'])
def test_a_broken_manifest_is_refused(memory, manifest):
    write(f"{memory}/manifest.json", manifest.encode())
    with pytest.raises(InputError, match="is damaged"):
        load_model(memory)


def test_a_manifest_cannot_name_a_file_outside_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    manifest = json.dumps({"sha256": {"../../stray": ""}})
    write(f"{tmp_path}/a/b/c/manifest.json", manifest.encode())
    write(f"{tmp_path}/a/stray", b"content")
    with pytest.raises(InputError, match="is damaged"):
        load_model(f"file://{tmp_path}/a/b/c")
    assert not (tmp_path / "stray").exists()


def test_wrong_credentials_are_refused_in_one_line(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistaken")
    for use in load_model, check_location:
        with pytest.raises(InputError, match=r"^cannot .* s3://models/pump .*credentials$"):
            use(f"{s3}/pump")


@pytest.mark.parametrize(
    "rest", ["me:hunter2@host/m", "me:hun/hunter2@host/m", "hunter2@host/m", "host/m?sig=hunter2"]
)
def test_a_uri_with_credentials_is_refused_without_being_shown(rest):
    with pytest.raises(InputError, match="may hold no credentials") as refusal:
        load_model(f"memory://{rest}")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("uri", "module", "extra"),
    [("s3://b/m", "s3fs", "s3"), ("gs://b/m", "gcsfs", "gcs"), ("abfs://c@a/m", "adlfs", "azure")],
)
def test_a_missing_back_end_names_its_extra(uri, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(sys.modules["fsspec.registry"], "registry", {})
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        load_model(uri)


def test_an_unknown_scheme_is_refused():
    with pytest.raises(InputError, match="Protocol not known: nowhere"):
        load_model("nowhere://models/pump")
