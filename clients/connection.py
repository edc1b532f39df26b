"""Connects a command to its model: on the server at `--url`, or in this process."""

import os
from typing import TYPE_CHECKING, Any

from clients.http import Client
from engine import Limits, ModelInfo, SetupError
from engine.contract import LIMITS
from engine.errors import quote

if TYPE_CHECKING:
    from engine import Engine

MODEL_HELP = "a model's name or, without --url, its directory"
URL_HELP = "a server's URL; default: search in this process"


def create_client(url: str, **options: Any) -> Client:
    """Return a client that sends MUZERO_TOKEN, if it is set. `options` are those of `Client`."""
    return Client(url, token=os.environ.get("MUZERO_TOKEN"), **options)


def create_engine(
    model: str, threads: int | None = None, limits: Limits = LIMITS
) -> tuple[Engine, ModelInfo]:
    """Return an engine in this process that has loaded `model`, a name or a directory."""
    from engine import Engine  # deferred, so that a protocol's handshake does not wait for Numba

    engine = Engine({model: model}, threads=threads, limits=limits)
    return engine, engine.load(model).info


def connect_to_model(model: str, url: str | None) -> tuple[Client | Engine, ModelInfo]:
    if not url:
        return create_engine(model)
    client = create_client(url)
    return client, client.model(model)


def check_game(model: ModelInfo, expected_game: str) -> None:
    """Raise SetupError if a command for `expected_game` was given another game's model."""
    if model.game != expected_game:
        raise SetupError(f"the model {quote(model.name)} plays {model.game}, not {expected_game}")
