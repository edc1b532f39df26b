"""MuZero search on ONNX Runtime. Start with `Engine().act(model="connect4")`."""

import os
from typing import TYPE_CHECKING, Any

from engine.contract import Candidate, Limits, ModelInfo, Reply, Request
from engine.errors import (
    ActError,
    InvalidRequest,
    ModelChanged,
    SetupError,
    TooLarge,
    Unauthorized,
    Unavailable,
    UnknownModel,
)

# ONNX Runtime reads this while it is imported; its own switch comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from engine.engine import Engine
else:

    def __getattr__(name: str) -> Any:
        # HTTP clients need only the types above, and should not wait for Numba and ONNX Runtime.
        if name != "Engine":
            raise AttributeError(f"module 'engine' has no attribute {name!r}")
        from engine.engine import Engine

        return Engine


__all__ = [
    "ActError",
    "Candidate",
    "Engine",
    "InvalidRequest",
    "Limits",
    "ModelChanged",
    "ModelInfo",
    "Reply",
    "Request",
    "SetupError",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "UnknownModel",
]
