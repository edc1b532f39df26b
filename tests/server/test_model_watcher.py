"""Reloading a model directory."""

import httpx
import pytest

from clients import Client
from engine import Engine, ModelChanged
from engine.model import WEIGHTS
from server.settings import Settings
from tests.helpers.models import make_constant_model
from tests.helpers.servers import read_metric, serve_in_thread
from tests.helpers.waiting import wait_until


def test_a_changed_model_is_reloaded_and_a_corrupt_one_is_rejected(tmp_path):
    directory = tmp_path / "model"
    make_constant_model("connect4", 0, 9).save(directory)
    settings = Settings(model=[f"custom={directory}"])
    with Engine(settings.model_directories) as engine, serve_in_thread(engine, settings) as url:
        client = Client(url)
        old_version = client.model("custom").model_version
        assert client.act("custom").move == "1"
        (directory / WEIGHTS).write_bytes(b"corrupt")
        wait_until(lambda: read_metric(url, "muzero_reloads_total", result="refused") == 1)
        assert client.act("custom", model_version=old_version).move == "1"
        make_constant_model("connect4", 6, 9).save(directory)
        wait_until(lambda: client.act("custom").move == "7")
        with pytest.raises(ModelChanged):
            client.act("custom", model_version=old_version)
        new_version = client.model("custom").model_version
        assert read_metric(url, "muzero_model_info", model="custom", model_version=new_version) == 1
        assert old_version not in httpx.get(f"{url}/metrics").text
