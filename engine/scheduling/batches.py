"""Batch requests: their items are read as room appears, and each succeeds or fails alone."""

import math
import threading
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from engine.contract import Limits, Reply
from engine.errors import ActError, InvalidRequest, Unavailable
from engine.scheduling.jobs import convert_error, set_result
from engine.scheduling.pending_reply import PendingReply, get_answer
from engine.time_sharing import get_share

type ItemStarter = Callable[[object, int], PendingReply]
"""Takes an item's fields and the batch id, and starts its search."""

type AnswerHandler = Callable[[int, Reply | ActError], object]
"""Takes an item's index and its reply or error."""


class BatchRunner:
    """Limits a front end's batches, and the items that they hold in memory."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._max_batch_count = max(1, limits.max_requests // 4)
        self._batch_ids: set[int] = set()
        self._lock = threading.Lock()

    def run_batch(
        self,
        requests: object,
        check_capacity: Callable[[], None],
        start: ItemStarter,
        on_answer: AnswerHandler,
    ) -> None:
        """Call `on_answer` once for each item. This must run in a `TimeShare`.

        A full engine refuses all items at once. It refuses none later, unless it stops.
        """
        if not isinstance(requests, list):
            raise InvalidRequest("body", "it must be a list of requests")
        if len(requests) > self._limits.max_batch:
            raise InvalidRequest("body", f"the limit is {self._limits.max_batch} requests")
        batch_id = uuid.uuid4().int  # unique among the front ends of an engine process
        try:
            check_capacity()
            self._add_batch(batch_id)
        except Unavailable as error:
            for index in range(len(requests)):
                on_answer(index, error.with_traceback(None))
        else:
            self._run_items(requests, lambda fields: start(fields, batch_id), on_answer)
        finally:
            self._batch_ids.discard(batch_id)

    def _add_batch(self, batch_id: int) -> None:
        with self._lock:
            if len(self._batch_ids) >= self._max_batch_count:
                raise Unavailable(None, "too many batches are in progress; try again shortly")
            self._batch_ids.add(batch_id)

    def _get_window_size(self) -> int:
        """Return how many items each batch may have between reading and answering."""
        return max(1, self._limits.max_requests // len(self._batch_ids))

    def _run_items(
        self, requests: list[Any], start: Callable[[object], PendingReply], on_answer: AnswerHandler
    ) -> None:
        share = get_share()
        pending: dict[int, PendingReply] = {}  # by index
        finished: deque[int] = deque()  # the indices in `pending` whose search has ended
        awaited_count = math.inf
        has_finished: Future[None] = Future()  # done once `finished` has `awaited_count` indices

        def mark_finished(index: int, _: Future[Any]) -> None:
            finished.append(index)
            if len(finished) >= awaited_count:
                set_result(has_finished, None)

        def wait_for_items(count: int) -> None:
            nonlocal awaited_count, has_finished
            while len(finished) < count:
                awaited_count = count
                has_finished = Future()
                if len(finished) < count:  # else an item ended before the future existed
                    share.wait_for_future(has_finished)

        def answer_item() -> None:
            wait_for_items(1)
            share.yield_turn()
            index = finished.popleft()
            on_answer(index, get_answer(pending.pop(index)))

        for index, fields in enumerate(requests):
            while len(pending) >= self._get_window_size():
                answer_item()
            share.yield_turn()
            try:
                pending[index] = start(fields)
            except Exception as error:
                on_answer(index, convert_error(error).with_traceback(None))
            else:
                pending[index].future.add_done_callback(partial(mark_finished, index))
        # Building replies during the searches would take the interpreter lock from them.
        wait_for_items(len(pending))
        while pending:
            answer_item()
