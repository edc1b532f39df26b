"""The queues that share the scheduler's time, and how each is fair between its clients.

A client is a single request, or all the items of one batch request.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from engine.errors import Unavailable
from engine.scheduling.jobs import Job, convert_error, set_result
from engine.search.searcher import Search, Searcher

SLICE_SECONDS = 0.002
ADMISSION_SECONDS = 1.0  # that a single request waits for tree memory before it is refused


@dataclass
class SearchQueue:
    """The jobs of one searcher. They take turns in its network calls."""

    searcher: Searcher
    seconds_used: float
    waiting: dict[Job, float] = field(default_factory=dict)  # single requests, with their timeouts
    running: dict[Search, Job] = field(default_factory=dict)
    # By batch id. Neither holds an empty collection.
    waiting_items: dict[int, dict[Job, None]] = field(default_factory=dict)
    running_items: dict[int, set[Search]] = field(default_factory=dict)
    reporting: dict[Job, None] = field(default_factory=dict)  # running, ordered by `next_report`
    next_deadline: float = math.inf  # no running job has an earlier one

    @property
    def is_empty(self) -> bool:
        return not (self.running or self.waiting or self.waiting_items)

    def add_job(self, job: Job) -> None:
        if job.task.batch_id is None:
            self.waiting[job] = time.perf_counter() + ADMISSION_SECONDS
        else:
            self.waiting_items.setdefault(job.task.batch_id, {})[job] = None

    def remove_job(self, job: Job) -> None:
        self._remove_waiting_job(job)
        self.reporting.pop(job, None)
        if not self.running.pop(job.search, None):
            return
        self.searcher.release(job.search)
        if (batch_id := job.task.batch_id) is not None:
            self.running_items[batch_id].remove(job.search)
            if not self.running_items[batch_id]:
                del self.running_items[batch_id]

    def process_deadlines(self) -> None:
        """Admit the single requests that fit, and finish the jobs whose deadline has passed."""
        now = time.perf_counter()
        self._admit_requests(now)
        if now < self.next_deadline:
            return
        self._call_searcher(self.searcher.start)
        for job in [job for job in self.running.values() if job.deadline <= now]:
            if self.searcher.has_result(job.search):
                self._call_job(job, job.finish)
        self.next_deadline = min((job.deadline for job in self.running.values()), default=math.inf)
        self.seconds_used += time.perf_counter() - now

    def run_slice(self) -> None:
        start = time.perf_counter()
        self.searcher.max_rows = self._get_max_rows()
        if self.waiting_items:
            self._admit_items(start)
        if self.reporting:
            self._report_progress()
        if self.running_items:
            self.searcher.interleave_leaves(self.running_items.values())
        for search in self._call_searcher(self.searcher.run, time.perf_counter() + SLICE_SECONDS):
            job = self.running[search]
            self._call_job(job, job.extend_or_finish)
        self.seconds_used += time.perf_counter() - start

    def _get_max_rows(self) -> int:
        """A single request waits for one call at each step, so batches must not fill the calls."""
        max_rows = len(self.searcher.dynamics.batch.node)
        request_count = len(self.running) - sum(map(len, self.running_items.values()))
        if not (request_count and self.running_items):
            return max_rows
        return min(max_rows, request_count * max_rows // 4)

    def _admit_requests(self, now: float) -> None:
        """A request has no timeout while batch items hold memory: it is admitted before others."""
        for job, timeout_time in list(self.waiting.items()):
            if not self._admit_job(job, now) and now >= timeout_time and not self.running_items:
                set_result(job.future, Unavailable(None, "tree memory is full; try again shortly"))
                self.remove_job(job)

    def _admit_items(self, now: float) -> None:
        """Admit waiting items, first those of the batch that has the fewest running.

        A batch may always run one item that fits. It may run more while no client waits for its
        first search, and all items together hold at most half of the slots and nodes.
        """
        searcher = self.searcher
        items = [search for searches in self.running_items.values() for search in searches]
        free_slots = searcher.slot_count // 2 - len(items)
        free_nodes = searcher.capacity // 2 - sum(search.simulations for search in items)
        quota = searcher.max_rows // 4  # their roots lengthen this slice
        is_client_waiting = bool(self.waiting)
        for batch_id in sorted(self.waiting_items, key=self._count_running_items):
            for job in list(islice(self.waiting_items[batch_id], quota)):
                is_first = batch_id not in self.running_items
                has_room = free_slots > 0 and job.search.simulations <= free_nodes
                if not is_first and (is_client_waiting or not has_room):
                    break
                if not self._admit_job(job, now):
                    is_client_waiting |= is_first
                    break
                free_slots -= 1
                free_nodes -= job.search.simulations
                quota -= 1

    def _count_running_items(self, batch_id: int) -> int:
        return len(self.running_items.get(batch_id, ()))

    def _admit_job(self, job: Job, now: float) -> bool:
        if now >= job.deadline:
            job.search.simulations = 0  # the best move so far is the policy's
        if not self.searcher.admit(job.search):
            return False
        self._remove_waiting_job(job)
        self.running[job.search] = job
        if job.task.batch_id is not None:
            self.running_items.setdefault(job.task.batch_id, set()).add(job.search)
        if job.on_progress:
            self.reporting = {job: None} | self.reporting
        self.next_deadline = min(self.next_deadline, job.deadline)
        return True

    def _remove_waiting_job(self, job: Job) -> None:
        if (batch_id := job.task.batch_id) is None:
            self.waiting.pop(job, None)
            return
        jobs = self.waiting_items.pop(batch_id, {})
        jobs.pop(job, None)
        if jobs:
            self.waiting_items[batch_id] = jobs  # now last among batches with as many running

    def _report_progress(self) -> None:
        """Send the reports that are due, oldest first, for at most one time slice."""
        now = time.perf_counter()
        if next(iter(self.reporting)).next_report > now:
            return
        self._call_searcher(self.searcher.start)
        end_time = time.perf_counter() + SLICE_SECONDS
        for job in [job for job in self.reporting if job.next_report <= now]:
            if self.searcher.has_result(job.search):
                self.reporting[job] = self.reporting.pop(job)
                self._call_job(job, job.report_progress)
                if time.perf_counter() >= end_time:
                    break

    def _call_job(self, job: Job, method: Callable[[], None]) -> None:
        try:
            method()
        except Exception as error:
            set_result(job.future, error)
        if job.future.done():
            self.remove_job(job)

    def _call_searcher(
        self, method: Callable[..., list[Search] | None], *arguments: float
    ) -> list[Search]:
        """An error in a network call fails this queue's searches, and no other's."""
        try:
            return method(*arguments) or []
        except Exception as error:
            failure = convert_error(error)
            for job in list(self.running.values()):
                set_result(job.future, failure)
                self.remove_job(job)
            return []


@dataclass
class CallQueue:
    """One model's network calls outside any search. A client has at most one waiting."""

    seconds_used: float
    calls: deque[tuple[Future[Any], Callable[[], Any]]] = field(default_factory=deque)

    @property
    def is_empty(self) -> bool:
        return not self.calls

    def run_slice(self) -> None:
        start = time.perf_counter()
        future, function = self.calls.popleft()
        try:
            if not future.cancelled():
                set_result(future, function())
        except Exception as error:
            set_result(future, error)
        self.seconds_used += time.perf_counter() - start
