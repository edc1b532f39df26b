"""A request whose search has started. Whoever waits for it builds its reply."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from engine.contract import Reply
from engine.errors import ActError
from engine.scheduling.jobs import convert_error, set_result
from engine.scheduling.reply_builder import build_game_over_reply, build_reply
from engine.scheduling.request_state import RequestState
from engine.scheduling.tasks import SearchReport
from engine.time_sharing import Cancelled, TimeShare, get_share, wait_for_result
from engine.worker_thread import WorkerThread


class PendingReply:
    """`future` is done when the search has ended. Cancelling it ends the search."""

    def __init__(
        self,
        state: RequestState,
        on_progress: Callable[[], object] | None,
        batch_id: int | None = None,
    ) -> None:
        """Start the search, which is cancelled with the `TimeShare` that this thread is running.

        `on_progress` is called, on another thread, when `take_progress` has a new reply.
        """
        self.state = state
        self._on_progress = on_progress
        self._progress: SearchReport | None = None  # a slow reader gets the newest, not a backlog
        self._progress_lock = threading.Lock()
        self.future: Future[Any]
        if state.outcome is None:
            listener = self._store_progress if on_progress else None
            task = state.create_task()
            if batch_id is not None:
                task = task._replace(batch_id=batch_id)
            self.future = state.served.submit(task, listener)
            get_share().add_future(self.future)
            if batch_id is None and state.request.time_ms is not None:
                get_share().add_deadline(task.deadline, self.future)
        else:
            self.future = Future()
            self.future.set_result(None)

    def get_reply(self) -> Reply:
        """Wait for the search and build its reply, or raise its ActError."""
        if self.state.outcome is not None:
            return build_game_over_reply(self.state, self.state.outcome)
        return self._build_reply(wait_for_result(self.future))

    def take_progress(self) -> Reply | None:
        with self._progress_lock:
            report = self._progress
            self._progress = None
        return report and self._build_reply(report)

    def _build_reply(self, report: SearchReport) -> Reply:
        try:
            return build_reply(self.state, report)
        except Exception as error:
            raise convert_error(error) from None

    def _store_progress(self, report: SearchReport) -> None:
        with self._progress_lock:
            was_taken = self._progress is None
            self._progress = report
        if was_taken and self._on_progress:
            self._on_progress()


def get_answer(pending: PendingReply | ActError) -> Reply | ActError:
    """Return the reply or the error of a batch's item or a stream."""
    try:
        return pending if isinstance(pending, ActError) else pending.get_reply()
    except ActError as error:
        return error.with_traceback(None)


def create_reply_future(
    start: Callable[[Callable[[], object] | None], PendingReply],
    on_progress: Callable[[Reply], object] | None,
    thread: WorkerThread,
) -> Future[Reply]:
    """Start a search that nobody waits for: `thread` builds its replies and calls `on_progress`."""
    future: Future[Reply] = Future()
    started = threading.Event()
    share = TimeShare()

    def report_progress() -> None:
        started.wait()
        try:
            with suppress(Cancelled):
                if on_progress and (reply := share.run(pending.take_progress)):
                    on_progress(reply)
        except Exception as error:
            set_result(future, error)

    def report_answer() -> None:
        with suppress(Cancelled):
            set_result(future, share.run(get_answer, pending))

    def finish(report: Future[Any]) -> None:
        if report.cancelled():
            return
        if error := report.exception():
            set_result(future, error)
        else:
            thread.submit(report_answer)

    def stop(_: Future[Reply]) -> None:
        share.cancel()
        if future.cancelled():
            future.set_running_or_notify_cancel()  # only this wakes `concurrent.futures.wait`

    notify = partial(thread.submit, report_progress) if on_progress else None
    pending: PendingReply = share.run(start, notify)
    started.set()
    future.add_done_callback(stop)
    pending.future.add_done_callback(finish)
    return future
