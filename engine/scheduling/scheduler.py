"""One thread that runs every search. Requests join and leave between its time slices.

It only works on trees: reading a request and building its reply happen on other threads.
"""

import logging
import math
import queue
import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future
from functools import partial
from typing import Any

from engine.errors import Unavailable
from engine.scheduling.jobs import Job, set_result
from engine.scheduling.queues import CallQueue, SearchQueue
from engine.scheduling.tasks import SearchReport
from engine.search.searcher import Searcher

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, max_requests: int) -> None:
        self.max_requests = max_requests
        self.jobs: dict[Future[SearchReport], Job] = {}  # every unfinished one
        self.is_running = True
        self._single_requests: set[Job] = set()  # the front ends limit the items of batches
        self._calls: set[Future[Any]] = set()  # unfinished, from `submit_call`
        self._commands: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._queues: dict[Searcher, SearchQueue] = {}
        self._call_queues: dict[Hashable, CallQueue] = {}  # by model
        self._submit_lock = threading.Lock()  # nothing is submitted once `is_running` is false
        self._drain_deadline = math.inf
        self._thread = threading.Thread(target=self._run, name="scheduler", daemon=True)
        self._thread.start()

    @property
    def is_open(self) -> bool:
        return self.is_running and self._drain_deadline == math.inf

    def check_capacity(self, is_batch_item: bool = False) -> None:
        if not self.is_open:
            raise Unavailable(None, "the engine has stopped")
        if not is_batch_item and len(self._single_requests) >= self.max_requests:
            raise Unavailable(None, "too many requests are in progress; try again shortly")

    def submit(self, job: Job) -> None:
        is_batch_item = job.task.batch_id is not None
        with self._submit_lock:
            self.check_capacity(is_batch_item)
            if not is_batch_item:
                self._single_requests.add(job)
            self.jobs[job.future] = job
            job.future.add_done_callback(self._forget_job)
            self._commands.put(partial(self._add_job, job))

    def submit_call[Result](
        self, model: Hashable, function: Callable[[], Result]
    ) -> Future[Result]:
        """Run `function` in a time slice of `model`'s call queue, when it may use that network."""
        future: Future[Result] = Future()
        with self._submit_lock:
            if not self.is_running:
                raise Unavailable(None, "the engine has stopped")
            self._calls.add(future)
            future.add_done_callback(self._calls.discard)
            self._commands.put(partial(self._add_call, model, future, function))
        return future

    def drain(self, deadline: float) -> None:
        """Take no more jobs, and end every search by `deadline`. A signal handler may call this."""
        self._drain_deadline = min(self._drain_deadline, deadline)
        self.limit_deadlines(self.jobs.copy(), deadline)

    def limit_deadlines(self, futures: Iterable[Future[SearchReport]], deadline: float) -> None:
        def limit() -> None:
            for job in filter(None, map(self.jobs.get, futures)):
                job.deadline = min(job.deadline, deadline)
            for search_queue in self._queues.values():
                search_queue.next_deadline = -math.inf

        self._commands.put(limit)

    def close(self) -> None:
        self._commands.put(None)
        if threading.current_thread() is not self._thread:  # the garbage collector runs anywhere
            self._thread.join()

    def _forget_job(self, future: Future[SearchReport]) -> None:
        job = self.jobs.pop(future)
        self._single_requests.discard(job)
        if future.cancelled():
            self._commands.put(partial(self._remove_job, job))

    def _list_queues(self) -> list[SearchQueue | CallQueue]:
        return [*self._call_queues.values(), *self._queues.values()]

    def _get_min_seconds_used(self) -> float:
        return min((one.seconds_used for one in self._list_queues()), default=0.0)

    def _add_job(self, job: Job) -> None:
        if job.searcher not in self._queues:
            self._queues[job.searcher] = SearchQueue(job.searcher, self._get_min_seconds_used())
        job.deadline = min(job.deadline, self._drain_deadline)
        self._queues[job.searcher].add_job(job)

    def _add_call(self, model: Hashable, future: Future[Any], function: Callable[[], Any]) -> None:
        if model not in self._call_queues:
            self._call_queues[model] = CallQueue(self._get_min_seconds_used())
        self._call_queues[model].calls.append((future, function))

    def _remove_job(self, job: Job) -> None:
        if job.searcher in self._queues:
            self._queues[job.searcher].remove_job(job)

    def _run(self) -> None:
        try:
            while self._run_commands():
                self._run_turn()
        except Exception:
            log.exception("The scheduler has failed")
        finally:
            with self._submit_lock:
                self.is_running = False
            for future in [*self.jobs.copy(), *self._calls.copy()]:
                set_result(future, Unavailable(None, "the engine has stopped"))

    def _run_commands(self) -> bool:
        """Run the commands that have arrived, sleeping while there is no job. False means stop."""
        while not self._commands.empty() or not (self._queues or self._call_queues):
            command = self._commands.get()
            if command is None:
                return False
            command()
            del command  # it may hold the last reference to a replaced model
        return True

    def _run_turn(self) -> None:
        for search_queue in self._queues.values():
            search_queue.process_deadlines()
        # The queue that has had the least time goes next, so a slow model delays no other.
        min(self._list_queues(), key=lambda one: one.seconds_used).run_slice()
        for searcher, search_queue in list(self._queues.items()):
            if search_queue.is_empty:
                searcher.trim_memory()
                del self._queues[searcher]
        for model, call_queue in list(self._call_queues.items()):
            if call_queue.is_empty:
                del self._call_queues[model]
