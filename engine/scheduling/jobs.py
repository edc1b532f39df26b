"""A search in the scheduler, and the future that gets its report or its error."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field

from engine.errors import ActError
from engine.scheduling.tasks import SearchReport, SearchTask, create_report
from engine.search.searcher import NonFiniteOutputError, Search, Searcher

REPORT_SECONDS = 0.1  # between progress reports, the first of which comes at once

log = logging.getLogger(__name__)


def set_result[Result](future: Future[Result], result: Result | BaseException) -> None:
    """Resolve `future`, unless it was cancelled. An unexpected error becomes an ActError."""
    with suppress(InvalidStateError):
        if isinstance(result, BaseException):
            future.set_exception(convert_error(result))
        else:
            future.set_result(result)


def convert_error(error: BaseException) -> ActError:
    if isinstance(error, ActError):
        return error
    if isinstance(error, NonFiniteOutputError):
        return ActError(None, str(error))
    log.error("A search failed", exc_info=error)
    return ActError(None, "the search failed; the log says why")


@dataclass(eq=False, slots=True)
class Job:
    """A search and where its reports go. Cancelling `future` abandons it."""

    task: SearchTask
    search: Search
    searcher: Searcher
    on_progress: Callable[[SearchReport], object] | None
    deadline: float
    future: Future[SearchReport] = field(default_factory=Future)
    next_report: float = 0.0

    def finish(self) -> None:
        set_result(self.future, create_report(self.searcher, self.search, self.task))

    def extend_or_finish(self) -> None:
        """Double a spent budget, if the task, its deadline and the tree memory allow."""
        budget = min(2 * self.search.simulations, self.task.max_simulations)
        can_continue = budget > self.search.simulations and time.perf_counter() < self.deadline
        if not (can_continue and self.searcher.extend(self.search, budget)):
            self.finish()

    def report_progress(self) -> None:
        assert self.on_progress
        self.next_report = time.perf_counter() + REPORT_SECONDS
        self.on_progress(create_report(self.searcher, self.search, self.task))
