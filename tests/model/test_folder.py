"""A model folder opens whole, or is refused with the reason."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import offkilter
from offkilter import InputError


@pytest.fixture
def folder(model_folder, tmp_path):
    return Path(shutil.copytree(model_folder, tmp_path / "model"))


@pytest.mark.parametrize("name", ["manifest.json", "normal.npz", "score.onnx"])
def test_file_cut_short_is_refused(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        offkilter.load(folder)


def test_missing_graph_is_refused(folder):
    (folder / "score.onnx").unlink()
    with pytest.raises(InputError, match=r"damaged.*score\.onnx"):
        offkilter.load(folder)


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"format": 2}, "upgrade Offkilter"), ({"sensors": ["a"]}, "has been changed")],
)
def test_newer_or_edited_manifest_is_refused(folder, change, reason):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match=reason):
        offkilter.load(folder)


def test_saving_replaces_a_model_and_nothing_else(model, folder):
    model.save(folder)
    assert [path.name for path in folder.parent.iterdir()] == ["model"]
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="more than a model"):
        model.save(folder)
    assert (folder / "notes.txt").read_text() == "mine"


def test_graph_holds_no_path_of_the_machine_that_trained_it(folder):
    graph = (folder / "score.onnx").read_bytes()
    assert sys.prefix.encode() not in graph
    assert b".py" not in graph
