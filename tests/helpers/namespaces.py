"""Two hosts as network namespaces with no external route. Requires Linux, root and `ip`."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.helpers.waiting import wait_until

ADDRESSES = "10.99.0.1", "10.99.0.2"
PORT = 6379
TIMEOUT_SECONDS = 150
ACTOR_TITLE = "ray::RemoteActor"  # the process title; during a call, it ends with ".call"


class Host:
    def __init__(self, namespace, directory):
        self.namespace = namespace
        self.directory = directory

    def start_process(self, *argv, **options):
        environment = os.environ | {
            "RAY_AUTH_TOKEN_PATH": str(self.directory / "token"),
            "RAY_TMPDIR": str(self.directory),
        }
        command = ["ip", "netns", "exec", self.namespace, *map(str, argv)]
        return subprocess.Popen(command, env=environment, **options)

    def start_module(self, module, *arguments, **options):
        return self.start_process(sys.executable, "-u", "-m", module, *arguments, **options)

    def start_node(self, *flags):
        log = self.directory / f"{self.namespace}.log"
        with log.open("w") as file:
            node = self.start_module("training.node", "--cores=1", *flags, stdout=file, stderr=file)
        wait_until(lambda: "--block" in log.read_text() or node.poll() is not None, TIMEOUT_SECONDS)
        assert node.poll() is None, log.read_text()

    def find_pids(self, title_prefix=""):
        pids = []
        output = subprocess.check_output(["ip", "netns", "pids", self.namespace], text=True)
        for pid in output.split():
            with suppress(OSError):
                if Path(f"/proc/{pid}/cmdline").read_text().startswith(title_prefix):
                    pids.append(int(pid))
        return pids

    def kill_processes(self, title_prefix=""):
        for pid in self.find_pids(title_prefix):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def run_ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


@contextmanager
def create_hosts():
    """Yield two hosts that are connected only to each other."""
    with tempfile.TemporaryDirectory() as directory:
        hosts = [Host(f"muzero-{os.getpid()}-{number}", Path(directory)) for number in (1, 2)]
        for host in hosts:
            run_ip(f"netns add {host.namespace}")
        try:
            first, second = (host.namespace for host in hosts)
            run_ip(f"-n {first} link add eth0 type veth peer name eth0 netns {second}")
            for host, address in zip(hosts, ADDRESSES, strict=True):
                run_ip(f"-n {host.namespace} address add {address}/30 dev eth0")
                run_ip(f"-n {host.namespace} link set eth0 up")
                run_ip(f"-n {host.namespace} link set lo up")
            yield hosts
        finally:
            for host in hosts:
                host.kill_processes()
                run_ip(f"netns delete {host.namespace}")


def start_cluster(head, second):
    """Start a Ray node on each host, and return the cluster's address."""
    address = f"{ADDRESSES[0]}:{PORT}"
    head.start_node("--host", ADDRESSES[0])
    second.start_node("--host", ADDRESSES[1], "--join", address)
    return address
