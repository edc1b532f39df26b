"""Messages between a front end and an engine process."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

Message = tuple[Any, ...]  # the name of the receiver's handler, then its arguments


class Channel:
    """Both ends are processes of one server, authenticated by its key, so they use pickle."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="channel", daemon=True)
        self._writer.start()

    def send(self, *message: Any) -> None:
        """Never blocks, so the search thread, a finalizer or a signal handler may call it."""
        self._outbox.put(message)

    def receive(self) -> Iterator[Message]:
        """Yield messages until the other process has gone, and then close."""
        try:
            with suppress(EOFError, OSError):
                while True:
                    yield from self._connection.recv()
        finally:
            self._outbox.put(None)
            self._writer.join()
            self._connection.close()

    def _write(self) -> None:
        with suppress(OSError):
            while True:
                messages = [self._outbox.get()]
                while not self._outbox.empty():
                    messages.append(self._outbox.get())
                if None in messages:
                    return
                self._connection.send(messages)
