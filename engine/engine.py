"""The engine: a registry of models, and the scheduler that runs their searches."""

import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Self

from engine.contract import LIMITS, Limits, ModelInfo, Reply, Request
from engine.dynamics import LearnedDynamics
from engine.errors import SetupError
from engine.front_end import FrontEnd
from engine.inference.backends import list_backends, open_dynamics
from engine.inference.device_dynamics import DeviceDynamics
from engine.inference.thread_pool import count_usable_cores
from engine.model import BUNDLED_DIRECTORY, Model, list_playable_models
from engine.scheduling.pending_reply import create_reply_future
from engine.scheduling.scheduler import Scheduler
from engine.scheduling.served_model import LoadedModel
from engine.search.settings import MAX_DEVICE_ROWS
from engine.worker_thread import WorkerThread

ModelSource = Model | Path | str


class Engine(FrontEnd):
    """Serves the bundled models and any in `models`, each loaded on first use.

    Any number of threads may call it at once, and their searches share network batches.
    """

    def __init__(
        self,
        models: Mapping[str, ModelSource] | None = None,
        device: str = "auto",
        threads: int | None = None,
        limits: Limits = LIMITS,
    ) -> None:
        super().__init__(limits)
        self.sources: dict[str, ModelSource] = {**list_playable_models(), **(models or {})}
        self.device = device
        self.threads = min(threads or count_usable_cores(), count_usable_cores())
        self.scheduler = Scheduler(limits.max_requests)
        self._loaded: dict[str, LoadedModel] = {}
        self._load_lock = threading.Lock()
        self._batch_counts: dict[str, list[int]] = {}
        self._reply_thread = WorkerThread("replies")
        self._dynamics: weakref.WeakSet[LearnedDynamics | DeviceDynamics] = weakref.WeakSet()
        # Also at exit: a thread that is still inside ONNX Runtime would abort the interpreter.
        self.close = weakref.finalize(
            self, shut_down, self.scheduler, self._reply_thread, self._dynamics
        )

    def submit(
        self,
        request: Request,
        on_progress: Callable[[Reply], object] | None = None,
        arrived: float | None = None,
    ) -> Future[Reply]:
        """Start a search without waiting for it. Cancelling the future ends it.

        `time_ms` counts from `arrived`, a reading of `time.perf_counter`, or else from now.
        """
        start = partial(self.start, request, arrived=arrived)
        return create_reply_future(start, on_progress, self._reply_thread)

    def models(self) -> list[ModelInfo]:
        # Users' models first: if one is invalid, that shows before the others are set up.
        for name in sorted(
            self.sources, key=lambda name: self.sources[name] == BUNDLED_DIRECTORY / name
        ):
            self.load(name)
        return super().models()

    def add_model(self, name: str, source: ModelSource) -> None:
        self.sources[name] = source

    def keep_models(self, names: Sequence[str]) -> None:
        """Serve only `names`, in that order, or raise UnknownModel. Call this before any load."""
        for name in names:
            self._check_model_name(name)
        self.sources = {name: self.sources[name] for name in names}

    def load(self, name: str) -> LoadedModel:
        if name not in self._loaded:
            self._check_model_name(name)
            with self._load_lock:
                if name not in self._loaded:
                    self._loaded[name] = self._open_model(name, self._read_model(name))
        return self._loaded[name]

    def reload(self, name: str) -> bool:
        """Swap in what the model's directory holds now. Returns False if that is unchanged.

        Searches that have begun finish on the old model, which also stays after a SetupError.
        """
        old = self.load(name).model
        new = self._read_model(name)
        if new == old:
            return False
        if new.manifest.game_title != old.manifest.game_title:
            raise SetupError(
                f"the model {name} plays {old.manifest.game_title}, not {new.manifest.game_title}"
            )
        self._loaded[name] = self._open_model(name, new)
        return True

    def open_dynamics(self, model: Model) -> LearnedDynamics | DeviceDynamics:
        return open_dynamics(model, list_backends(model, self.device, self.threads), self.limits)

    def _read_model(self, name: str) -> Model:
        source = self.sources[name]
        return source if isinstance(source, Model) else Model.load(source)

    def _open_model(self, name: str, model: Model) -> LoadedModel:
        try:
            dynamics = self.open_dynamics(model)
            loaded = LoadedModel(name, model, dynamics, self.limits, self.scheduler)
        except Exception as error:  # a graph that does not fit can raise anything
            cause = " ".join(str(error).split())
            raise SetupError(f"cannot use the model {name}: {cause}") from error
        self._dynamics.add(dynamics)
        counts = self._batch_counts.setdefault(name, [0] * (MAX_DEVICE_ROWS + 1))
        for searcher in loaded.searchers.values():
            searcher.batch_counts = counts
        return loaded

    def get_batch_counts(self) -> dict[str, list[int]]:
        """Return each loaded model's network calls for leaves so far, indexed by row count."""
        return {name: counts.copy() for name, counts in self._batch_counts.copy().items()}

    def check_capacity(self) -> None:
        self.scheduler.check_capacity()

    def drain(self, seconds: float) -> None:
        self.scheduler.drain(time.perf_counter() + seconds)

    @property
    def model_names(self) -> list[str]:
        return list(self.sources)

    @property
    def ready(self) -> bool:
        return self.scheduler.is_open

    @property
    def in_progress(self) -> int:
        return len(self.scheduler.jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def shut_down(
    scheduler: Scheduler,
    reply_thread: WorkerThread,
    open_models: weakref.WeakSet[LearnedDynamics | DeviceDynamics],
) -> None:
    # The garbage collector may run this on the device thread, which the steps below wait for.
    if threading.current_thread().name == "device":
        threading.Thread(target=shut_down, args=(scheduler, reply_thread, open_models)).start()
        return
    scheduler.close()
    reply_thread.close()
    for dynamics in list(open_models):
        dynamics.close()
