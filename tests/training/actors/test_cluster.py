"""Ray and torchrun open ports, so these tests run them only in isolated network namespaces."""

import os
import shutil
import subprocess
import sys

import pytest
import torch

from engine.model import Model
from tests.helpers.namespaces import ACTOR_TITLE, PORT, TIMEOUT_SECONDS, create_hosts, start_cluster
from tests.helpers.training_runs import SMALL_RUN, make_set_flags, run_training
from tests.helpers.waiting import wait_until
from training.loop import checkpoint

pytestmark = pytest.mark.skipif(
    not shutil.which("ip") or os.geteuid() != 0, reason="needs root and ip, for namespaces"
)
ENV_FLAG = "--env=examples.maze.maze:Maze-v0"  # each actor must import it
RUN_ARGUMENTS = [
    "cartpole",
    ENV_FLAG,
    *make_set_flags("env_kwargs.size=3"),
    *make_set_flags(*SMALL_RUN, "workers=2", "replay.priority=0.5", "rounds=4"),
]
# Every Python process logs and rejects any address outside the cluster.
AUDIT_HOOK = """
import sys
ALLOWED_PREFIXES = "10.99.0.", "127.", "localhost", "::1", "0.0.0.0", "None"
def audit(event, arguments):
    address = arguments[1] if event == "socket.connect" else arguments
    if event in ("socket.connect", "socket.getaddrinfo") and isinstance(address, tuple):
        if not str(address[0]).startswith(ALLOWED_PREFIXES):
            open(__file__ + ".log", "a").write(f"{address}\\n")
            raise OSError("outside the cluster")
sys.addaudithook(audit)
"""


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(AUDIT_HOOK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with create_hosts() as hosts:
        yield hosts
    assert not [log.read_text() for log in tmp_path.glob("sitecustomize.py.log")]


@pytest.fixture(scope="module")
def local_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("local")
    run_training(*RUN_ARGUMENTS, "--out", directory)
    return directory


def test_a_cluster_gives_the_local_model_and_replaces_a_lost_actor(
    hosts, local_directory, tmp_path
):
    address = start_cluster(*hosts)
    output_directory = tmp_path / "run"
    command = "training.run", "--out", output_directory, "--ray", address
    assert hosts[0].start_module(*command, *RUN_ARGUMENTS).wait() == 0
    expected = Model.load(local_directory / "model")
    assert Model.load(output_directory / "model").files == expected.files

    # Losing a whole node takes Ray too long for a test; benchmarks/cluster.py does that.
    wait_until(lambda: not hosts[1].find_pids(ACTOR_TITLE), TIMEOUT_SECONDS)
    # The run continues until it is stopped, since a short one could end between two polls.
    log = tmp_path / "log"
    with log.open("w") as file:
        learner = hosts[0].start_module(*command, ENV_FLAG, "--minutes=60", stderr=file)
    wait_until(
        lambda: hosts[1].find_pids(f"{ACTOR_TITLE}.call") and "positions=" in log.read_text(),
        TIMEOUT_SECONDS,
    )
    hosts[1].kill_processes(ACTOR_TITLE)
    wait_until(lambda: "was lost" in log.read_text(), TIMEOUT_SECONDS)
    learner.terminate()
    assert learner.wait(90) == 0
    round_count = checkpoint.load(output_directory)["counters"][0]
    assert round_count > 5  # the fifth round ended before the actor was lost


def test_a_node_listens_on_loopback_by_default(hosts):
    hosts[0].start_node()
    table = (
        hosts[0].start_process("ss", "-Hltn", stdout=subprocess.PIPE, text=True).communicate()[0]
    )
    addresses = [line.split()[3] for line in table.splitlines()]
    assert any(address.endswith(f":{PORT}") for address in addresses)
    assert all("127.0.0.1" in address or "[::1]" in address for address in addresses), addresses


def test_a_missing_cluster_is_reported_and_ray_is_imported_only_on_demand(hosts, tmp_path):
    arguments = "training.run", "cartpole", "--out", tmp_path / "run", "--ray", "127.0.0.1:1"
    errors = hosts[0].start_module(*arguments, stderr=subprocess.PIPE, text=True).communicate()[1]
    assert errors.startswith("error: --ray: cannot connect to a cluster at 127.0.0.1:1")
    assert "training.loop.launcher" in sys.modules
    assert "ray" not in sys.modules


def test_two_learners_give_the_weights_of_one(hosts, local_directory, tmp_path):
    launcher = "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"
    learners = hosts[0].start_process(
        *("env", "GLOO_SOCKET_IFNAME=lo", sys.executable, "-m", *launcher, "--master-port=29500"),
        *("-m", "training.run", *RUN_ARGUMENTS, "--out", tmp_path / "run"),
    )
    assert learners.wait() == 0
    one, two = (
        checkpoint.load(directory)["learner"] for directory in (local_directory, tmp_path / "run")
    )
    assert one["steps"] == two["steps"] == 15
    torch.testing.assert_close(one["network"], two["network"], atol=1e-5, rtol=0)
