"""Beside an engine: reloads models whose directories change, and samples its metrics."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engine import Engine, SetupError
from engine.model import FILES, MANIFEST
from server.metrics import Metrics

POLL_SECONDS = 0.5

log = logging.getLogger(__name__)


def log_model_version(message: str, engine: Engine, name: str) -> None:
    """`message` has placeholders for the model's name and its current version."""
    version = engine.load(name).info.model_version
    log.info(message, name, version, extra={"model": name, "model_version": version})


def read_fingerprint(directory: Path) -> list[tuple[int, ...]]:
    entries: list[tuple[int, ...]] = []
    for name in (MANIFEST, *FILES):
        with suppress(OSError):
            status = (directory / name).stat()
            entries.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return entries


class ModelWatcher:
    """Polls, because that also works on network drives and in containers."""

    def __init__(
        self,
        engine: Engine,
        directories: dict[str, Path],
        metrics: Metrics,
        on_reload: Callable[[str], object] | None = None,
    ) -> None:
        self.engine = engine
        self.directories = {
            name: path for name, path in directories.items() if name in engine.model_names
        }
        self.metrics = metrics
        self.on_reload = on_reload
        self.tried_fingerprints: dict[str, object] = {}

    def reload_changed_models(self) -> None:
        for name, directory in self.directories.items():
            fingerprint = read_fingerprint(directory)
            if fingerprint == self.tried_fingerprints.get(name):
                continue
            self.tried_fingerprints[name] = fingerprint
            try:
                if self.engine.reload(name):
                    if self.on_reload:
                        self.on_reload(name)
                    log_model_version("The model %s was swapped to version %s", self.engine, name)
                    self.metrics.reloads.labels(name, "swapped").inc()
            except SetupError as error:
                # If it changed meanwhile, it was being written, and is tried again.
                if read_fingerprint(directory) == fingerprint:
                    log.warning("The model %s stays as it was: %s", name, error)
                    self.metrics.reloads.labels(name, "refused").inc()

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        def poll() -> None:
            while not stop.wait(POLL_SECONDS):
                try:
                    self.metrics.sample_engine(self.engine)
                    self.reload_changed_models()
                except Exception:
                    log.exception("Polling for changed models failed")

        for name in self.engine.model_names:
            log_model_version("The model %s has version %s", self.engine, name)
        stop = threading.Event()
        thread = threading.Thread(target=poll, name="watcher")
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
