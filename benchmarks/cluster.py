"""Train on two Ray nodes, while an actor, then a node, then the learner is killed.

Each node is a network namespace with no external route, so this needs Linux, root and `ip`.
Run with `python -m benchmarks.cluster OUT [training.run's arguments]`.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tests.helpers.namespaces import ACTOR_TITLE, TIMEOUT_SECONDS, Host, create_hosts, start_cluster
from tests.helpers.waiting import wait_until
from training.loop import checkpoint


def read_round_count(directory: Path) -> int:
    return checkpoint.load(directory)["counters"][0]


def wait_while_running(learner: subprocess.Popen, condition: Callable[[], object]) -> None:
    wait_until(lambda: condition() or learner.poll() is not None, TIMEOUT_SECONDS)


def train_with_failures(
    head: Host, second: Host, address: str, output_directory: Path, arguments: list[str]
) -> list[int]:
    """Return the checkpoint's round count after each failure, and at the end."""
    command = "training.run", *arguments, "--out", output_directory, "--ray", address
    log = head.directory / "learner.log"
    round_counts = []
    with log.open("w") as file:
        learner = head.start_module(*command, stderr=file)
    wait_while_running(learner, (output_directory / "model").exists)
    for host in (head, second):
        wait_until(partial(host.find_pids, f"{ACTOR_TITLE}.call"), TIMEOUT_SECONDS)
    # A replacement may start on either node. Killing the head's actor first ensures that the
    # second node has an actor when it is killed.
    for index, (host, title_prefix) in enumerate([(head, ACTOR_TITLE), (second, "")]):
        host.kill_processes(title_prefix)
        wait_while_running(learner, lambda index=index: log.read_text().count("was lost") > index)
        assert learner.poll() is None, log.read_text()
        round_counts.append(read_round_count(output_directory))
    learner.kill()
    learner.wait()
    round_counts.append(read_round_count(output_directory))
    assert head.start_module(*command).wait() == 0
    return [*round_counts, read_round_count(output_directory)]


def main() -> None:
    with create_hosts() as hosts:
        address = start_cluster(*hosts)
        counts = train_with_failures(*hosts, address, Path(sys.argv[1]), sys.argv[2:])
    print("Rounds saved after losing an actor, a node and the learner, and at the end:", *counts)


if __name__ == "__main__":
    main()
