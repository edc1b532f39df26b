"""Run one node of a Ray cluster for training, until it is stopped."""

import argparse
import ipaddress
import os
import secrets
import site
import sys
from pathlib import Path

from engine.cli import create_parser, exit_on_error, parse_count
from engine.errors import SetupError
from engine.files import write_atomically
from engine.inference.thread_pool import count_usable_cores
from training.actors.ray_environment import get_ray_environment

RAY_COMMAND = [sys.executable, "-m", "ray.scripts.scripts"]


def prepare_node(arguments: argparse.Namespace) -> tuple[list[str], dict[str, str]]:
    """Create the token and Ray's home directory. Return the command and its environment."""
    host = str(arguments.host)
    environment = os.environ | get_ray_environment(host)
    token_path = Path(environment["RAY_AUTH_TOKEN_PATH"])
    if arguments.join and arguments.host.is_loopback and not arguments.join.startswith(host):
        raise SetupError("--join: give this machine's address on the cluster's network as --host")
    if not token_path.exists():
        if arguments.join:
            raise SetupError(f"copy the head node's token to {token_path}")
        token_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(token_path, mode=0o600) as file:
            file.write(secrets.token_hex(32).encode())

    # Without this file in its home directory, Ray queries cloud metadata services.
    home = token_path.parent / "muzero-home"
    home.mkdir(exist_ok=True)
    if not (config_path := home / "ray_bootstrap_config.yaml").exists():
        with write_atomically(config_path) as file:
            file.write(b"{}")
    environment |= {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}

    head_flags = ["--head", f"--port={arguments.port}", "--include-dashboard=false"]
    role_flags = [f"--address={arguments.join}"] if arguments.join else head_flags
    node_flags = [f"--node-ip-address={host}", f"--num-cpus={arguments.cores}", "--num-gpus=0"]
    node_flags.append("--include-log-monitor=false")  # the learner subscribes to no logs
    return [*RAY_COMMAND, "start", "--block", *role_flags, *node_flags], environment


def main() -> None:
    parser = create_parser("python -m training.node", __doc__)
    add = parser.add_argument
    add("--host", type=ipaddress.ip_address, default="127.0.0.1", help="this machine's address")
    add("--port", type=parse_count, default=6379, help="the head node's port")
    add("--join", metavar="HOST:PORT", help="the head node; without it, this is the head")
    add("--cores", type=parse_count, default=count_usable_cores(), help="default: all")
    with exit_on_error():
        command, environment = prepare_node(parser.parse_args())
    os.execve(command[0], command, environment)


if __name__ == "__main__":
    main()
