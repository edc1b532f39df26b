"""`model_version`: what it covers, and pinning it in a request."""

import json
import shutil
from pathlib import Path

import pytest

from engine import Engine, InvalidRequest, ModelChanged
from engine.model import MANIFEST, Model
from tests.helpers.models import make_constant_model

STORED_MODEL = Path(__file__).parents[1] / "formats/1/chess"


def compute_version(source):
    return Model.load(source).manifest.compute_version()


def test_a_stored_model_keeps_its_version_in_every_release():
    assert compute_version(STORED_MODEL) == "aaf826f4bc04"


def test_the_version_covers_weights_and_search_settings_but_not_formatting(tmp_path):
    model = make_constant_model("connect4", 0, 9)
    version = model.manifest.compute_version()
    assert make_constant_model("connect4", 0, 8).manifest.compute_version() != version
    model.save(tmp_path / "saved")
    directory = shutil.copytree(tmp_path / "saved", tmp_path / "copy")
    fields = json.loads((directory / MANIFEST).read_bytes())
    (directory / MANIFEST).write_text(json.dumps(fields, sort_keys=True))
    assert compute_version(directory) == version
    fields["search"]["exploration"] += 1
    (directory / MANIFEST).write_text(json.dumps(fields))
    assert compute_version(directory) != version


def test_a_reply_names_the_version_that_searched_and_a_stale_pin_is_refused(tmp_path):
    make_constant_model("connect4", 0, 9).save(tmp_path)
    old_version = compute_version(tmp_path)
    with Engine({"custom": tmp_path}, "cpu", threads=1) as engine:
        stream = engine.stream("custom", model_version=old_version, time_ms=600_000)
        assert next(stream).model_version == old_version
        make_constant_model("connect4", 6, 9).save(tmp_path)
        new_version = compute_version(tmp_path)
        assert engine.reload("custom")
        assert engine.load("custom").info.model_version == new_version

        with pytest.raises(ModelChanged, match=f"is {new_version}, not {old_version}"):
            engine.act("custom", model_version=old_version)
        stale, pinned, game_over = engine.batch(
            [
                {"model": "custom", "model_version": old_version},
                {"model": "custom", "model_version": new_version},
                {"model": "custom", "state": {"moves": "1212121"}},
            ]
        )
        assert (stale.status, stale.field) == (409, "model_version")
        assert (pinned.move, pinned.model_version) == ("7", new_version)
        assert (game_over.move, game_over.model_version) == (None, new_version)

        engine.drain(0)
        *_, final_reply = stream
        assert (final_reply.move, final_reply.model_version) == ("1", old_version)


@pytest.mark.parametrize("version", ["", "latest", "0123456789ab\n", 5])
def test_a_malformed_version_is_invalid(engine, version):
    with pytest.raises(InvalidRequest, match="model_version"):
        engine.act("cartpole", model_version=version)
