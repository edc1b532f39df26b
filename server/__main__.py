"""`muzero-serve`: the engine over HTTP, in one process or several."""

import sys
from typing import TYPE_CHECKING

import uvicorn

from engine.cli import exit_on_error
from server.process import EngineFactory, configure_process, create_engine, freeze_heap
from server.settings import read_settings

if TYPE_CHECKING:
    from fastapi import FastAPI

# Longer than clients and balancers keep an idle connection, or one may be closed as it is used.
KEEP_ALIVE_SECONDS = 620
SENDING_SECONDS = 2  # after the drain, for the last answers to leave


def create_worker_app() -> FastAPI:
    """Return a front end's app. A worker inherits the command line, and reads it again."""
    from server.app import make_app
    from server.workers.supervisor import connect_front_end

    settings = read_settings(sys.argv[1:])
    configure_process(settings)
    app = make_app(connect_front_end(settings), settings)
    freeze_heap()
    return app


def main(create_engine: EngineFactory = create_engine) -> None:
    with exit_on_error() as stack:
        settings = read_settings(sys.argv[1:])
        configure_process(settings)
        worker_count = max(settings.workers, len(settings.devices))
        app: FastAPI | str
        if worker_count == 1:
            from server.app import make_app

            app = make_app(create_engine(settings, settings.device), settings)
        else:
            from server.workers.supervisor import run_engine_processes

            stack.enter_context(run_engine_processes(create_engine, settings))
            app = "server.__main__:create_worker_app"
        uvicorn.run(
            app,
            factory=worker_count > 1,
            host=settings.host,
            port=settings.port,
            workers=worker_count,
            access_log=False,
            log_config=None,  # its records go to the root logger, in `--log-format`
            ws="none",  # it would log an upgrade request's query string
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=round(settings.drain_seconds) + SENDING_SECONDS,
        )


if __name__ == "__main__":
    main()
