"""The start and shutdown of `muzero-serve`."""

import json
import os
import signal
import subprocess
import sys

import httpx
import pytest

from engine import SetupError
from server.process import create_engine
from server.settings import read_settings
from tests.helpers.servers import read_metric, run_server_command


def test_an_invalid_model_exits_with_a_one_line_error(tmp_path):
    command = [sys.executable, "-m", "server", "--port", "0", "--model", f"connect4={tmp_path}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert result.stderr.startswith("error: cannot load the model")
    assert result.stderr.count("\n") == 1


def test_only_refuses_an_unknown_name():
    settings = read_settings(["--model", "custom=directory"], {"MUZERO_ONLY": "chess, costum"})
    with pytest.raises(SetupError, match=r"--only: there is no model 'costum'.*chess.*custom"):
        create_engine(settings, "cpu")


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_drains_and_workers_share_their_metrics_and_log_format(workers, tmp_path):
    flags = ["--drain-seconds", "0.2", "--workers", workers, "--log-format", "json"]
    flags += ["--only", "cartpole", "--only", "connect4", "--model", f"unserved={tmp_path}"]
    log_path = tmp_path / "log"
    with log_path.open("w") as log, run_server_command(*flags, stderr=log) as (process, url):
        models = httpx.get(f"{url}/models").json()
        versions = {model["name"]: model["model_version"] for model in models}
        assert list(versions) == ["cartpole", "connect4"]
        assert httpx.post(f"{url}/act", json={"model": "chess"}).status_code == 404
        for _ in range(8):
            httpx.post(f"{url}/act", json={"model": "cartpole"})
        assert [read_metric(url, "muzero_searches_total") for _ in range(4)] == [8] * 4
        body = {"model": "connect4", "time_ms": 600_000}
        with httpx.stream("POST", f"{url}/act/stream", json=body, timeout=60) as response:
            lines = response.iter_lines()
            next(lines)
            process.send_signal(signal.SIGTERM)
            *_, name, data = filter(None, lines)
        assert name == "event: final"
        assert json.loads(data.removeprefix("data: "))["move"]
        assert process.wait(60) in (0, -signal.SIGTERM)
    records = list(map(json.loads, log_path.read_text().splitlines()))
    assert {record["level"] for record in records} == {"INFO"}
    assert "uvicorn.error" in {record["logger"] for record in records}
    for logger in ("server.model_watcher", "server.logs.access"):
        assert versions == {
            record["model"]: record["model_version"]
            for record in records
            if record["logger"] == logger and "model_version" in record
        }
