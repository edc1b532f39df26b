"""Draining on SIGTERM and SIGINT."""

import signal
import threading
from typing import Any

from engine.front_end import FrontEnd


def drain_on_signals(engine: FrontEnd, seconds: float, is_worker: bool) -> None:
    """Uvicorn would drop a search that outlasts its deadline. This has it answer first."""
    if threading.current_thread() is not threading.main_thread():
        return
    uvicorn_handlers: dict[int, Any] = {}

    def handle_signal(number: int, frame: object) -> None:
        # A signal to the process group reaches a worker again as its supervisor's SIGTERM.
        is_forwarded = is_worker and number == signal.SIGTERM
        engine.drain(seconds if engine.ready or is_forwarded else 0)
        uvicorn_handlers[number](number, frame)

    for number in (signal.SIGTERM, signal.SIGINT):
        if callable(signal.getsignal(number)):
            uvicorn_handlers[number] = signal.signal(number, handle_signal)
