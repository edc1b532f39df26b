import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from engine import Engine, SetupError
from engine.model import (
    FILES,
    INITIAL,
    MANIFEST,
    WEIGHTS,
    Model,
    compute_checksums,
    list_bundled_models,
)


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(list_bundled_models()["cartpole"], tmp_path / "model")


@pytest.mark.parametrize("name", list_bundled_models())
def test_a_bundled_model_is_small_and_names_no_path(name):
    contents = [path.read_bytes() for path in list_bundled_models()[name].iterdir()]
    assert sum(map(len, contents)) < 6e6
    for trace in (b"site-packages", b'.py"', str(Path(__file__).parents[2]).encode() + b"/"):
        assert not any(trace in content for content in contents)


def test_saving_replaces_a_model_whole(directory):
    other = Model.load("connect4")
    other.save(directory)
    assert Model.load(directory) == other
    assert [path.name for path in directory.parent.iterdir()] == ["model"]


def test_a_manifest_saved_by_a_windows_editor_still_opens(directory):
    text = (directory / MANIFEST).read_text()
    (directory / MANIFEST).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Model.load(directory) == Model.load("cartpole")


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_or_missing_file_is_named(directory, name):
    (directory / name).write_bytes((directory / name).read_bytes()[:-1])
    with pytest.raises(SetupError, match=f"{name} is damaged"):
        Model.load(directory)
    (directory / name).unlink()
    with pytest.raises(SetupError, match=name):
        Model.load(directory)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "format '2'"),
        ({"encoding": 2}, "encoding of vector"),
        ({"game": "poker"}, "unknown game"),
        ({"search": {"simulation": 5}}, "search.simulation: unknown field"),
        ({"sha256": {}}, "damaged"),
    ],
)
def test_a_manifest_that_this_version_cannot_honour_is_refused(directory, change, cause):
    fields = json.loads((directory / MANIFEST).read_text())
    (directory / MANIFEST).write_text(json.dumps(fields | change))
    with pytest.raises(SetupError, match=cause):
        Model.load(directory)


def test_graphs_that_do_not_fit_the_manifest_are_refused_at_load(directory):
    fields = json.loads((directory / MANIFEST).read_text())
    (directory / MANIFEST).write_text(json.dumps(fields | {"latent_size": 5}))
    with Engine({"mine": directory}) as engine, pytest.raises(SetupError, match="cannot use"):
        engine.load("mine")


def test_the_weights_are_stored_once():
    files = Model.load("connect4").files
    assert all(WEIGHTS.encode() in files[name] for name in FILES if name != WEIGHTS)
    assert not any(files[WEIGHTS][-4000:-3900] in files[name] for name in FILES if name != WEIGHTS)


def test_saving_keeps_other_files_symlinks_and_modes(directory, tmp_path):
    (directory / ".git").mkdir()
    (directory / "README.md").write_text("notes")
    (directory / WEIGHTS).chmod(0o640)
    directory.chmod(0o750)
    link = tmp_path / "link"
    link.symlink_to(directory)
    for name in ("connect4", "cartpole"):
        Model.load(name).save(link)
        assert Model.load(directory) == Model.load(name)
    assert link.is_symlink()
    assert {path.name for path in directory.iterdir()} == {*FILES, MANIFEST, ".git", "README.md"}
    assert [path.stat().st_mode & 0o777 for path in (directory, link / WEIGHTS)] == [0o750, 0o640]


@pytest.mark.parametrize("name", [MANIFEST, WEIGHTS])
def test_saving_refuses_to_replace_a_file_that_is_not_a_models(tmp_path, name):
    (tmp_path / name).write_text('{"name": "my web app"}')
    with pytest.raises(SetupError, match=f"{name} exists"):
        Model.load("cartpole").save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"name": "my web app"}']


def test_the_directory_is_loadable_at_every_step_of_a_save(directory, tmp_path, monkeypatch):
    """A copy that is taken before a system call is what a SIGKILL at that moment would leave."""
    old, new, later = map(Model.load, ("cartpole", "connect4", "pong"))
    snapshots = []

    def take_snapshot_before(function):
        def call(*arguments):
            snapshots.append(shutil.copytree(directory, tmp_path / str(len(snapshots))))
            return function(*arguments)

        return call

    with monkeypatch.context() as patch:
        for name in ("fsync", "replace"):
            patch.setattr(os, name, take_snapshot_before(getattr(os, name)))
        new.save(directory)
    assert list(map(Model.load, snapshots)) == [old] * 5 + [new] * 3
    for snapshot in snapshots[3], snapshots[6]:
        later.save(snapshot)
        assert Model.load(snapshot) == later
        assert {path.name for path in snapshot.iterdir()} == {*FILES, MANIFEST}


def test_a_save_during_a_load_gives_the_new_model(directory, monkeypatch):
    new = Model.load("connect4")
    read_bytes = Path.read_bytes

    def save_and_read(path):
        if path.name == WEIGHTS:
            monkeypatch.undo()
            new.save(directory)
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", save_and_read)
    assert Model.load(directory) == new


def test_concurrent_saves_leave_one_whole_model(directory):
    models = [Model.load("cartpole"), Model.load("connect4")]
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(Model.save, models * 6, [directory] * 12))
    assert Model.load(directory) in models


@pytest.mark.parametrize("container", ["initializer", "attribute", "subgraph", "EPContext"])
def test_a_graph_cannot_name_a_file_to_read(tmp_path, monkeypatch, container):
    monkeypatch.chdir(tmp_path)
    Path("private.bin").write_bytes(np.float32(0.25).tobytes())
    tensor = onnx.numpy_helper.from_array(np.zeros(1, np.float32), "extra")
    onnx.external_data_helper.set_external_data(tensor, "private.bin", 0, 4)
    tensor.ClearField("raw_data")
    model = Model.load("cartpole")
    proto = onnx.load_from_string(model.files[INITIAL])
    subgraph = onnx.helper.make_graph([], "branch", [], [], [tensor])
    nodes = {
        "attribute": onnx.helper.make_node("Constant", [], ["extra"], value=tensor),
        "subgraph": onnx.helper.make_node("If", [], [], then_branch=subgraph),
        "EPContext": onnx.helper.make_node("EPContext", [], [], ep_cache_context="private.bin"),
    }
    if container in nodes:
        proto.graph.node.append(nodes[container])
    else:
        proto.graph.initializer.append(tensor)
    files = model.files | {INITIAL: proto.SerializeToString()}
    manifest = model.manifest.model_copy(update={"sha256": compute_checksums(files)})
    with (
        Engine({"mine": Model(manifest, files)}, "cpu") as engine,
        pytest.raises(SetupError, match=r"is in 'private\.bin'|has an EPContext node"),
    ):
        engine.load("mine")
