"""The ways to ask for a search. Requests are read, and replies built, on the caller's thread."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import Any

from engine.contract import Limits, ModelInfo, Reply, Request
from engine.errors import ActError, ModelChanged, Unavailable, UnknownModel, quote
from engine.scheduling.batches import BatchRunner
from engine.scheduling.pending_reply import PendingReply
from engine.scheduling.request_state import RequestState, check_limits
from engine.scheduling.served_model import ServedModel
from engine.time_sharing import TimeShare, run_in_turns


class FrontEnd(ABC):
    """The searches run in this process (`Engine`) or in another (a server's workers)."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._batch_runner = BatchRunner(limits)

    @property
    @abstractmethod
    def model_names(self) -> Sequence[str]: ...

    @property
    @abstractmethod
    def ready(self) -> bool: ...

    @abstractmethod
    def load(self, name: str) -> ServedModel:
        """Return the current version of a model, or raise UnknownModel."""

    def load_version(self, name: str, version: str | None) -> ServedModel:
        """Like `load`, but raise ModelChanged unless the model has `version`, if that is given."""
        served = self.load(name)
        current = served.info.model_version
        if version not in (None, current):
            raise ModelChanged("model_version", f"the model's version is {current}, not {version}")
        return served

    def check_capacity(self) -> None:
        """Raise Unavailable if a request is known to be refused now."""
        self._check_ready()

    @abstractmethod
    def drain(self, seconds: float) -> None:
        """Take no more requests. Searches that outlast `seconds` answer with what they have."""

    def models(self) -> list[ModelInfo]:
        """Load every model and describe it."""
        return [self.load(name).info for name in self.model_names]

    def act(self, model: str, state: dict[str, Any] | None = None, **options: Any) -> Reply:
        """Search one position. The arguments are the fields of `Request`."""
        request = Request.read({"model": model, "state": state, **options})
        return run_in_turns(lambda: self.start(request).get_reply())

    def stream(
        self, model: str, state: dict[str, Any] | None = None, **options: Any
    ) -> Generator[Reply]:
        """Like `act`, with replies on the way to the last. Closing it ends the search."""
        request = Request.read({"model": model, "state": state, **options})
        changed = threading.Event()
        share = TimeShare()
        try:
            pending = share.run(self.start, request, changed.set)
            pending.future.add_done_callback(lambda _: changed.set())
            is_done = False
            while not is_done:
                changed.wait()
                changed.clear()
                is_done = pending.future.done()
                if reply := share.run(pending.take_progress):
                    yield reply
            yield share.run(pending.get_reply)
        finally:
            share.cancel()

    def batch(self, requests: Iterable[Mapping[str, Any]]) -> list[Reply | ActError]:
        """Search several requests at once. Each gets its reply or its error, in their order."""
        return self.map_batch(list(requests), lambda answer: answer)

    def map_batch[Result](
        self,
        requests: object,
        convert: Callable[[Reply | ActError], Result],
        arrived: float | None = None,
    ) -> list[Result]:
        """Like `batch`, but keep only what `convert` returns for each answer."""
        arrived = arrived or time.perf_counter()
        results: dict[int, Result] = {}

        def start_item(fields: object, batch_id: int) -> PendingReply:
            request = Request.read(fields)
            self._check_ready()
            return PendingReply(self._read_request(request, arrived, True), None, batch_id)

        def store_answer(index: int, answer: Reply | ActError) -> None:
            results[index] = convert(answer)

        run_batch = self._batch_runner.run_batch
        run_in_turns(run_batch, requests, self.check_capacity, start_item, store_answer)
        return [results[index] for index in range(len(results))]

    def start(
        self,
        request: Request,
        on_progress: Callable[[], object] | None = None,
        arrived: float | None = None,
    ) -> PendingReply:
        """`time_ms` counts from `arrived`, a reading of `time.perf_counter`, or else from now."""
        return run_in_turns(lambda: PendingReply(self._read_request(request, arrived), on_progress))

    def _read_request(
        self, request: Request, arrived: float | None, is_batch_item: bool = False
    ) -> RequestState:
        served = self.load_version(request.model, request.model_version)
        arrived = arrived or time.perf_counter()
        check_limits(request, served)
        if not is_batch_item:
            self.check_capacity()  # before the work of reading the position
        return RequestState(request, served, self.limits, arrived)

    def _check_ready(self) -> None:
        if not self.ready:
            raise Unavailable(None, "the engine has stopped")

    def _check_model_name(self, name: str) -> None:
        if name not in self.model_names:
            known = ", ".join(self.model_names)
            raise UnknownModel("model", f"there is no model {quote(name)}; the models are {known}")
