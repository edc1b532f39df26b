"""Shares the interpreter between clients, for reading requests and building replies.

Busy Python threads delay each other, the event loop and the search thread, in proportion to their
number. So only one runs such work at a time: it holds the turn, and offers it to others in
`yield_turn`. The client that has used the least time is next, and a cancelled one stops there.
"""

import math
import queue
import threading
import time
from bisect import insort
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any

SLICE_SECONDS = 0.002
MAX_TURN_SECONDS = 0.02  # then the next client starts, even if the holder has not yielded

# Even one busy thread slows each step of a search and a reply, so long work pauses near deadlines.
PAUSE_BEFORE_SECONDS = 0.03  # before a search's deadline
PAUSE_AFTER_SECONDS = 0.01  # after that search ends, while its reply is built and sent
PAUSE_RATIO = 3  # a client pauses for at most this multiple of the time that it has run
MAX_PAUSE_SECONDS = 0.1


class Cancelled(BaseException):
    """The client has gone. This is no Exception, so that no parser reports it as bad input."""


class WouldBlock(BaseException):
    """A call of `TimeShare.run_inline` needs more than one time slice."""


class TurnQueue:
    """Start-time fair queuing: a client gets no credit for the time in which it was idle."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a finalizer may cancel a search while it is held
        self._waiting: list[TimeShare] = []  # by `virtual_time`
        self._holder: TimeShare | None = None
        self._virtual_time = 0.0  # the holder's, when its turn began
        self._deadlines: list[float] = []  # ascending, of the searches in progress
        self._pause_end = 0.0

    def acquire(self, share: TimeShare) -> None:
        """Wait for the turn. `release` must follow, even if this raises."""
        with self._lock:
            share.virtual_time = max(share.virtual_time, self._virtual_time)
            if not (self._holder or self._waiting or share.is_cancelled):
                return self._start_turn(share)
            insort(self._waiting, share, key=lambda one: one.virtual_time)
        while True:
            if share.is_cancelled:
                raise Cancelled
            with self._lock:
                timeout = self._get_timeout(share)
                if timeout <= 0:
                    self._start_turn(self._waiting.pop(0))
                    return self._wake_next()
            share.wait_for_wakeup(timeout)

    def release(self, share: TimeShare) -> None:
        with self._lock:
            if share.turn_start is not None:
                share.virtual_time += time.perf_counter() - share.turn_start
                share.turn_start = None
            elif share in self._waiting:
                self._waiting.remove(share)
            if self._holder is share:
                self._holder = None
            self._wake_next()

    def add_deadline(self, deadline: float, search: Future[Any]) -> None:
        def remove_deadline(_: Future[Any]) -> None:
            with self._lock:
                self._pause_end = time.perf_counter() + PAUSE_AFTER_SECONDS
                self._deadlines.remove(deadline)

        with self._lock:
            insort(self._deadlines, deadline)
        search.add_done_callback(remove_deadline)

    def is_deadline_near(self, now: float) -> bool:
        with self._lock:
            next_deadline = self._deadlines[0] if self._deadlines else math.inf
            return now < self._pause_end or now >= next_deadline - PAUSE_BEFORE_SECONDS

    def _start_turn(self, share: TimeShare) -> None:
        self._holder = share
        self._virtual_time = share.virtual_time
        share.turn_start = time.perf_counter()

    def _get_timeout(self, share: TimeShare) -> float:
        """Return the seconds until `share` may take the turn, if nothing else happens."""
        if self._waiting[0] is not share:
            return math.inf
        if self._holder is None or self._holder.turn_start is None:
            return 0.0
        return self._holder.turn_start + MAX_TURN_SECONDS - time.perf_counter()

    def _wake_next(self) -> None:
        if self._waiting:
            self._waiting[0].wake()


TURNS = TurnQueue()  # one for the process, as the interpreter lock is


class TimeShare:
    """One client's use of the interpreter, and the searches that it has started.

    One thread at a time may run it. Any thread may cancel it.
    """

    def __init__(self) -> None:
        self.virtual_time = 0.0
        self.turn_start: float | None = None  # by `time.perf_counter`, during a turn
        self.is_cancelled = False
        self._has_deadline = False
        self._pause_credit = 0.0  # seconds
        self._inline_deadline: float | None = None
        self._futures: set[Future[Any]] = set()
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()

    def run[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call `function` in this client's turns. Raises Cancelled after `cancel`."""
        outer_share = CURRENT.share
        try:
            CURRENT.share = self
            TURNS.acquire(self)
            return function(*arguments)
        finally:
            CURRENT.share = outer_share
            TURNS.release(self)

    def run_inline[Result](self, function: Callable[[], Result]) -> Result:
        """Call `function` without waiting for a turn, as an event loop must.

        Raises WouldBlock where it yields after one time slice, or waits. It may then be run again.
        """
        try:
            CURRENT.share = self
            self._inline_deadline = time.perf_counter() + SLICE_SECONDS
            return function()
        finally:
            CURRENT.share = None
            self._inline_deadline = None

    def yield_turn(self) -> None:
        if self.is_cancelled:
            raise Cancelled
        now = time.perf_counter()
        if self._inline_deadline is not None and now >= self._inline_deadline:
            raise WouldBlock
        if self.turn_start is not None and now >= self.turn_start + SLICE_SECONDS:
            run_seconds = now - self.turn_start
            TURNS.release(self)
            if not self._has_deadline:
                self._pause_near_deadlines(run_seconds)
            TURNS.acquire(self)

    def _pause_near_deadlines(self, run_seconds: float) -> None:
        now = time.perf_counter()
        end_time = now + min(self._pause_credit + PAUSE_RATIO * run_seconds, MAX_PAUSE_SECONDS)
        while now < end_time and TURNS.is_deadline_near(now) and not self.is_cancelled:
            self.wait_for_wakeup(SLICE_SECONDS)
            now = time.perf_counter()
        self._pause_credit = end_time - now

    def add_deadline(self, deadline: float, search: Future[Any]) -> None:
        """Have other clients' long work pause while this one's `search` reaches `deadline`."""
        self._has_deadline = True
        TURNS.add_deadline(deadline, search)

    def wait_for_future(self, future: Future[Any]) -> None:
        """Release the turn until `future` is done."""
        if future.done():
            return self.yield_turn()
        if self._inline_deadline is not None:
            raise WouldBlock
        self.add_future(future)
        TURNS.release(self)
        try:  # noqa: SIM105 (every request passes here, and `suppress` is slower)
            future.exception()
        except CancelledError:
            pass
        TURNS.acquire(self)

    def add_future(self, future: Future[Any]) -> None:
        """Have `cancel` cancel `future`."""
        if future in self._futures:
            return
        self._futures.add(future)
        future.add_done_callback(self._futures.discard)
        if self.is_cancelled:
            future.cancel()

    def cancel(self) -> None:
        self.is_cancelled = True
        for future in self._futures.copy():
            future.cancel()
        self.wake()

    def wake(self) -> None:
        self._wakeups.put(None)

    def wait_for_wakeup(self, timeout: float) -> None:
        with suppress(queue.Empty):
            self._wakeups.get(timeout=None if timeout == math.inf else timeout)


class ThreadState(threading.local):
    share: TimeShare | None = None


CURRENT = ThreadState()


def get_share() -> TimeShare:
    """Return the share that this thread is running."""
    assert CURRENT.share
    return CURRENT.share


def run_in_turns[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function` for the client that this thread is running, or else for a new one.

    If it raises, a new client is cancelled, and with it the searches that `function` started.
    """
    if CURRENT.share:
        return function(*arguments)
    share = TimeShare()
    try:
        return share.run(function, *arguments)
    except BaseException:
        share.cancel()
        raise


def yield_turn() -> None:
    """Call this every few milliseconds in work whose length depends on a request.

    It may block, or raise Cancelled or WouldBlock. Outside a request it does nothing.
    """
    if share := CURRENT.share:
        share.yield_turn()


def wait_for_result[Result](future: Future[Result]) -> Result:
    """Return the result of `future`, without holding the turn meanwhile."""
    if share := CURRENT.share:
        share.wait_for_future(future)
    return future.result()
