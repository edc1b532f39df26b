"""What each of the server's processes sets up first."""

import gc
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from engine import SetupError, UnknownModel
from server.logs.formats import configure_logging
from server.settings import Settings

if TYPE_CHECKING:
    from engine import Engine

type EngineFactory = Callable[[Settings, str], Engine]


def configure_process(settings: Settings) -> None:
    configure_logging(settings.log_format)
    sys.setswitchinterval(0.001)  # so that reading a long game holds up no search


def create_engine(settings: Settings, device: str) -> Engine:
    """Return an engine on `device` with every model that it serves loaded."""
    from engine import Engine  # only now, so that `--help` does not wait for Numba
    from engine.inference.thread_pool import count_usable_cores

    threads = settings.threads or max(1, count_usable_cores() // len(settings.devices))
    engine = Engine(settings.model_directories, device, threads, settings)
    try:
        engine.keep_models(settings.only or engine.model_names)
    except UnknownModel as error:
        raise SetupError(f"--only: {error.cause}") from None
    engine.models()
    freeze_heap()
    return engine


def freeze_heap() -> None:
    """Exempt what has been loaded from garbage collection, which would pause every request."""
    gc.collect()
    gc.freeze()
