"""A thread that runs calls in order."""

import queue
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any


class WorkerThread:
    """Unlike a ThreadPoolExecutor, it takes calls from finalizers and while the program exits."""

    def __init__(self, name: str) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
        self._calls = queue.SimpleQueue()
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)
        self.thread.start()

    def submit[Result](self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        future: Future[Result] = Future()
        self._calls.put((future, partial(function, *arguments)))
        return future

    def close(self) -> None:
        """End the thread after the calls that have been submitted."""
        self._calls.put(None)

    def _run(self) -> None:
        while call := self._calls.get():
            run_call(*call)
            del call


def run_call(future: Future[Any], function: Callable[[], Any]) -> None:
    try:
        future.set_result(function())
    except Exception as error:
        # The frames' variables would otherwise be freed on the thread that handles the error.
        cause: BaseException | None = error
        while cause:
            traceback.clear_frames(cause.__traceback__)
            cause = cause.__context__
        future.set_exception(error)
