"""`go mate`: mate searches that run in this process, under the rules, without a node limit."""

import threading
import time
from collections.abc import Callable, Iterator

from clients.protocols.reply_stream import ReplyStream
from engine import Reply
from engine.endings.mate_solver import MAX_MOVES, Line, MateSolver, count_moves
from engine.games.game import BoardPosition


class MateStream(ReplyStream):
    """The replies of a search and then, if none has a mate in `max_moves`, one that does.

    `deadline` is a reading of `time.monotonic`.
    """

    def __init__(
        self, replies: ReplyStream, position: BoardPosition, max_moves: int, deadline: float
    ) -> None:
        super().__init__(replies.source, replies.fields)
        self.position = position
        self.max_moves = max_moves
        self.deadline = deadline

    def __iter__(self) -> Iterator[Reply]:
        reply = None
        for reply in super().__iter__():
            yield reply
        if not reply or not reply.move or (reply.mate and reply.mate <= self.max_moves):
            return
        if line := self._find_mate():
            yield self._add_mate(reply, line)

    def _find_mate(self) -> Line | None:
        cursor = self.position.create_cursor()
        assert cursor
        solver = MateSolver(
            cursor, lambda: self._cancellation.done() or time.monotonic() >= self.deadline
        )
        actions = list(map(self.position.parse, self.fields["allow_moves"]))
        for quiet_moves in (0, 1, MAX_MOVES):
            if line := solver.find_mate(self.max_moves, quiet_moves, actions=actions):
                return line
        return None

    def _add_mate(self, reply: Reply, line: Line) -> Reply:
        """Return `reply` with `line` as its first candidate. Only what UCI prints is updated."""
        pv = self.position.spell_line(line)
        best, *others = sorted(reply.candidates, key=lambda candidate: candidate.move != pv[0])
        best = best.model_copy(update={"q": 1.0, "pv": pv, "mate": count_moves(line)})
        time_ms = 1000 * (time.monotonic() - self._start_time)
        return reply.model_copy(update={"candidates": [best, *others], "time_ms": time_ms})


class TsumeSearch:
    """Looks for a mate by consecutive checks on a thread, and calls `on_end` exactly once.

    Its argument is the moves of the shortest mate, or `nomate` if there is none, or `timeout`.
    """

    def __init__(
        self, position: BoardPosition, timeout_seconds: float, on_end: Callable[[str], None]
    ) -> None:
        self.position = position
        self.deadline = time.monotonic() + timeout_seconds
        self.on_end = on_end
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def stop(self) -> None:
        self.deadline = 0.0
        self.join()

    def join(self) -> None:
        self._thread.join()

    def _run(self) -> None:
        cursor = self.position.create_cursor()
        assert cursor
        solver = MateSolver(cursor, lambda: time.monotonic() >= self.deadline)
        if line := solver.find_mate(MAX_MOVES, quiet_moves=0):
            self.on_end(" ".join(self.position.spell_line(line)))
        else:
            self.on_end("nomate" if solver.is_exhausted else "timeout")
