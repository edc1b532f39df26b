"""Starts the engine processes, replaces any that ends, and connects the front ends to them."""

import logging
import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from prometheus_client.multiprocess import mark_process_dead

from engine import SetupError
from server.process import EngineFactory
from server.settings import Settings
from server.workers.engine_process import run_engine_process
from server.workers.remote_engine import RemoteEngine

# The processes share one private directory: for their metrics, and the engines' addresses.
DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
EXIT_SECONDS = 10

log = logging.getLogger(__name__)


def get_address_paths(settings: Settings) -> list[Path]:
    directory = Path(os.environ[DIRECTORY_VARIABLE])
    return [directory / f"engine{index}.address" for index in range(len(settings.devices))]


def stop_process() -> None:
    os.kill(os.getpid(), signal.SIGTERM)


def connect_front_end(settings: Settings) -> RemoteEngine:
    """A front end that loses an engine process stops, and uvicorn starts another."""
    return RemoteEngine(get_address_paths(settings), settings, stop_process)


class SupervisedEngine:
    def __init__(
        self, create_engine: EngineFactory, settings: Settings, device: str, address_path: Path
    ) -> None:
        self._target = partial(run_engine_process, create_engine, settings, device, address_path)
        self._is_closed = False
        self._start_process()

    def wait_until_ready(self) -> None:
        try:
            error = self._connection.recv()
        except EOFError:
            error = SetupError("an engine process ended while loading its models")
        if error:
            raise error

    def monitor(self) -> None:
        """Replace the process whenever it ends. If that fails, stop the server."""
        while True:
            self._process.join()
            if self._is_closed:
                return
            log.error("An engine process ended with status %s", self._process.exitcode)
            mark_process_dead(self._process.pid)
            self._start_process()
            try:
                self.wait_until_ready()
            except SetupError as error:
                log.error("The engine process cannot restart: %s", error)
                return stop_process()

    def close(self) -> None:
        self._is_closed = True
        self._connection.close()
        self._process.join(EXIT_SECONDS)
        self._process.kill()

    def _start_process(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, child_connection = context.Pipe()
        self._process = context.Process(target=self._target, args=(child_connection,))
        self._process.start()
        child_connection.close()


@contextmanager
def run_engine_processes(create_engine: EngineFactory, settings: Settings) -> Iterator[None]:
    """Enters once every engine process has loaded its models, or raises its SetupError."""
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="muzero-"))
        os.environ[DIRECTORY_VARIABLE] = directory
        engines = []
        for device, path in zip(settings.devices, get_address_paths(settings), strict=True):
            engines.append(SupervisedEngine(create_engine, settings, device, path))
            stack.callback(engines[-1].close)
        for engine in engines:
            engine.wait_until_ready()
            threading.Thread(target=engine.monitor, name="supervisor", daemon=True).start()
        yield
