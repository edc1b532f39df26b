"""Typed calls to an `Actor` in another process, whatever the transport."""

import threading
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from engine.errors import SetupError
from training.actors.actor import Actor, ActorConfig

ABORT_POLL_SECONDS = 0.1


class ActorError(Exception):
    """An actor raised an unexpected exception, or its process died."""


class ActorHost:
    """The remote side of a worker. The first call creates the actor, and reports its errors."""

    def __init__(self, config: ActorConfig) -> None:
        self.config = config
        self.actor: Actor | None = None

    def call(self, method: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Return the result of `method`, or the exception that the caller is to raise."""
        try:
            self.actor = self.actor or Actor(self.config)
            return method(self.actor, *arguments)
        except SetupError as error:
            return error
        except Exception:
            return ActorError(f"a worker failed:\n{traceback.format_exc()}")

    def close(self) -> None:
        if self.actor:
            self.actor.source.close()


class PendingCall[T]:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker

    def is_done(self) -> bool:
        return self.worker.has_response()

    def get_result(self) -> T:
        """Wait for the result. Call this once, before the worker's next `submit`."""
        response: T | Exception = self.worker.receive_response()
        if isinstance(response, Exception):
            raise response
        return response


def gather_results[T](calls: Sequence[PendingCall[T]], abort_event: threading.Event) -> list[T]:
    """Return the result of every call, or [] if `abort_event` is set before they are done."""
    results = []
    for call in calls:
        while not call.worker.has_response(ABORT_POLL_SECONDS):
            if abort_event.is_set():
                return []
        results.append(call.get_result())
    return results


class Worker(ABC):
    """The learner's handle on one actor. At most one call is pending."""

    def submit[*Arguments, T](
        self, method: Callable[[Actor, *Arguments], T], *arguments: *Arguments
    ) -> PendingCall[T]:
        """Start a call of `method`, such as `Actor.play_round`."""
        self.send_request(method, arguments)
        return PendingCall(self)

    @abstractmethod
    def send_request(self, method: Callable[..., Any], arguments: Sequence[Any]) -> None: ...

    @abstractmethod
    def has_response(self, timeout_seconds: float = 0) -> bool: ...

    @abstractmethod
    def receive_response(self) -> Any:
        """Wait for what `ActorHost.call` returned."""

    @abstractmethod
    def close(self) -> None: ...
