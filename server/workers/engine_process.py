"""The process that owns a device, and runs the searches of every front end on it."""

import itertools
import logging
import math
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from multiprocessing import AuthenticationError, current_process
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any

from engine import Engine, SetupError
from engine.files import write_atomically
from engine.games.game import Array
from engine.scheduling.jobs import convert_error
from engine.scheduling.served_model import LoadedModel
from engine.scheduling.tasks import SearchTask
from engine.time_sharing import Cancelled, TimeShare, WouldBlock
from server.metrics import Metrics
from server.model_watcher import ModelWatcher
from server.process import EngineFactory, configure_process
from server.settings import Settings
from server.workers.channel import Channel

log = logging.getLogger(__name__)


class FrontEndSession:
    """Serves one front end. Each `on_` method handles the message of that name."""

    def __init__(self, engine: Engine, connection: Connection) -> None:
        self.engine = engine
        self.channel = Channel(connection)
        self.models: dict[int, LoadedModel] = {}  # the versions that the front end still holds
        self.model_ids = itertools.count()
        self.futures: dict[int, Future[Any]] = {}  # by call id
        self.readers: dict[int, TimeShare] = {}  # of the calls whose game is being replayed
        self.drain_deadline = math.inf

    def announce_model(self, name: str) -> None:
        model_id = next(self.model_ids)
        loaded = self.engine.load(name)
        self.models[model_id] = loaded
        self.channel.send("model", model_id, loaded.model.manifest, loaded.info)

    def serve(self) -> None:
        try:
            for name, *arguments in self.channel.receive():
                getattr(self, f"on_{name}")(*arguments)
        finally:
            for call_id in [*self.readers.copy(), *self.futures.copy()]:
                self.on_cancel(call_id)

    def on_search(self, call_id: int, model_id: int, task: SearchTask, has_listener: bool) -> None:
        on_progress = partial(self.channel.send, "progress", call_id) if has_listener else None
        submit = partial(self.models[model_id].submit, task, on_progress)
        try:
            self._start_call(call_id, partial(TimeShare().run_inline, submit))
        except WouldBlock:  # a search with rules replays its game, which must not delay messages
            share = TimeShare()
            self.readers[call_id] = share
            threading.Thread(target=self._start_slow_call, args=(call_id, submit)).start()

    def on_evaluate(self, call_id: int, model_id: int, observations: list[Array]) -> None:
        self._start_call(call_id, partial(self.models[model_id].submit_evaluation, observations))

    def on_cancel(self, call_id: int) -> None:
        if share := self.readers.get(call_id):
            share.cancel()
        if future := self.futures.get(call_id):
            future.cancel()

    def on_drain(self, deadline: float) -> None:
        self.drain_deadline = min(self.drain_deadline, deadline)
        self.engine.scheduler.limit_deadlines(self.futures.copy().values(), deadline)

    def on_release(self, model_id: int) -> None:
        del self.models[model_id]

    def _start_call(self, call_id: int, submit: Callable[[], Future[Any]]) -> None:
        try:
            future = submit()
        except Exception as error:
            self.channel.send("result", call_id, convert_error(error))
        else:
            self.futures[call_id] = future
            if self.drain_deadline < math.inf:
                self.engine.scheduler.limit_deadlines([future], self.drain_deadline)
            future.add_done_callback(partial(self._send_result, call_id))

    def _start_slow_call(self, call_id: int, submit: Callable[[], Future[Any]]) -> None:
        share = self.readers[call_id]
        with suppress(Cancelled):
            self._start_call(call_id, partial(share.run, submit))
        if future := self.futures.get(call_id):
            share.add_future(future)  # it may have been cancelled since the replay ended
        del self.readers[call_id]

    def _send_result(self, call_id: int, future: Future[Any]) -> None:
        del self.futures[call_id]
        if not future.cancelled():
            self.channel.send("result", call_id, future.exception() or future.result())


class EngineServer:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.listener = Listener(backlog=256, authkey=current_process().authkey)
        self.sessions: set[FrontEndSession] = set()
        self.announce_lock = threading.Lock()

    def accept_connections(self) -> None:
        while True:
            with suppress(AuthenticationError, EOFError, ConnectionError):
                session = FrontEndSession(self.engine, self.listener.accept())
                threading.Thread(target=self.serve_session, args=(session,), daemon=True).start()

    def serve_session(self, session: FrontEndSession) -> None:
        with self.announce_lock:
            self.sessions.add(session)
            for name in self.engine.model_names:
                session.announce_model(name)
        session.channel.send("ready")
        try:
            session.serve()
        finally:
            with self.announce_lock:
                self.sessions.remove(session)

    def announce_model(self, name: str) -> None:
        with self.announce_lock:
            for session in self.sessions:
                session.announce_model(name)


def run_engine_process(
    create_engine: EngineFactory,
    settings: Settings,
    device: str,
    address_path: Path,
    supervisor: Connection,
) -> None:
    """Send `supervisor` None or a SetupError, and serve until that connection closes."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the front ends must drain first
    configure_process(settings)
    try:
        engine = create_engine(settings, device)
    except SetupError as error:
        supervisor.send(error)
        return
    server = EngineServer(engine)
    threading.Thread(target=server.accept_connections, name="listener", daemon=True).start()
    with write_atomically(address_path) as file:  # a restarting front end may be reading it
        file.write(str(server.listener.address).encode())
    supervisor.send(None)
    watcher = ModelWatcher(engine, settings.model_directories, Metrics(), server.announce_model)
    with engine, watcher.run_in_background():
        while engine.ready and not supervisor.poll(1):
            pass
