"""An actor in a child process."""

import atexit
import multiprocessing
import signal
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any

from training.actors.actor import ActorConfig
from training.actors.worker import ActorError, ActorHost, Worker

EXIT_TIMEOUT_SECONDS = 2
CONTEXT = multiprocessing.get_context("spawn")


def serve_calls(connection: Connection, config: ActorConfig) -> None:
    """Run the learner's calls until `connection` closes."""
    # These reach the whole process group, and only the learner handles them. A teacher inherits
    # the disposition, so it survives systemd's SIGTERM to the control group.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    with closing(ActorHost(config)) as host, suppress(EOFError, ConnectionError):
        while True:
            connection.send(host.call(*connection.recv()))


class LocalWorker(Worker):
    def __init__(self, config: ActorConfig) -> None:
        self.connection, child_connection = CONTEXT.Pipe()
        self.process = CONTEXT.Process(
            target=serve_calls, args=(child_connection, config), daemon=True
        )
        self.process.start()
        child_connection.close()
        atexit.register(self.close)  # multiprocessing would send SIGTERM, and wait forever

    def send_request(self, method: Callable[..., Any], arguments: Sequence[Any]) -> None:
        with suppress(ConnectionError):  # `receive_response` reports it
            self.connection.send((method, arguments))

    def has_response(self, timeout_seconds: float = 0) -> bool:
        return self.connection.poll(timeout_seconds)

    def receive_response(self) -> Any:
        try:
            return self.connection.recv()
        except EOFError, ConnectionError:
            self.process.join()
            raise ActorError(f"a worker died with exit code {self.process.exitcode}") from None

    def close(self) -> None:
        atexit.unregister(self.close)
        self.connection.close()
        self.process.join(EXIT_TIMEOUT_SECONDS)
        self.process.kill()
