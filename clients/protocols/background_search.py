"""A search that runs while its protocol continues to read commands."""

import math
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from clients.protocols.reply_stream import ReplyStream
from engine import ActError, Reply, SetupError

STOP_TIMEOUT_SECONDS = 1.0  # how long `stop` waits for a first reply


class SearchEnd(NamedTuple):
    reply: Reply | None  # the last one
    error_message: str | None
    is_refused: bool  # a live engine gave an error and no reply, so no move may be made up


type ReplyCallback = Callable[[Reply], None]
type EndCallback = Callable[[SearchEnd], None]


class BackgroundSearch:
    """Consumes `replies` on a thread. All deadlines are readings of `time.monotonic`.

    `on_end` is called exactly once, after the search has been cancelled or has finished.
    If `is_held`, it is not called before `release`, even if the search has finished.
    """

    def __init__(
        self,
        replies: ReplyStream,
        on_reply: ReplyCallback,
        on_end: EndCallback,
        soft_deadline: float = math.inf,
        hard_deadline: float = math.inf,
        is_held: bool = False,
    ) -> None:
        self.replies = replies
        self.on_reply = on_reply
        self.on_end = on_end
        self.soft_deadline = soft_deadline  # applies once there is a reply
        self.hard_deadline = hard_deadline  # applies until there is one
        self.is_held = is_held
        self.last_reply: Reply | None = None
        self.error_message: str | None = None
        self.is_stream_closed = False
        self.has_ended = False
        self._changed = threading.Condition()
        self._timer_thread = threading.Thread(target=self._wait_for_end)
        threading.Thread(target=self._read_replies, daemon=True).start()
        self._timer_thread.start()

    def release(self, soft_deadline: float, hard_deadline: float) -> None:
        """Clear `is_held`, and set each deadline unless the current one is earlier."""
        with self._changed:
            self.is_held = False
            self.soft_deadline = min(self.soft_deadline, soft_deadline)
            self.hard_deadline = min(self.hard_deadline, hard_deadline)
            self._changed.notify()

    def stop(self, timeout_seconds: float = STOP_TIMEOUT_SECONDS) -> None:
        """End the search now or, if it has no reply yet, within `timeout_seconds`."""
        self.release(time.monotonic(), time.monotonic() + timeout_seconds)
        self.join()

    def join(self) -> None:
        """Wait until `on_end` has returned."""
        self._timer_thread.join()

    def _read_replies(self) -> None:
        try:
            for reply in self.replies:
                with self._changed:
                    if self.has_ended:
                        return
                    self.last_reply = reply
                    self.on_reply(reply)
                    self._changed.notify()
        except (ActError, SetupError) as error:
            self.error_message = str(error)
        finally:
            with self._changed:
                self.is_stream_closed = True
                self._changed.notify()

    def _wait_for_end(self) -> None:
        with self._changed:
            while self.is_held or not self.is_stream_closed:
                deadline = self.soft_deadline if self.last_reply else self.hard_deadline
                remaining_seconds = deadline - time.monotonic()
                if remaining_seconds <= 0:
                    break
                self._changed.wait(min(remaining_seconds, threading.TIMEOUT_MAX))
            self.has_ended = True
            message = self.error_message
            refusal = None if self.last_reply else self.replies.refusal
            if not self.last_reply and not message:
                message = str(refusal or "timed out waiting for the engine")
            self.replies.cancel()
            self.on_end(SearchEnd(self.last_reply, message, refusal is not None))
