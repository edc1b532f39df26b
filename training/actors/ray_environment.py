"""The environment variables of every process that joins a Ray cluster."""

import os
from importlib.util import find_spec
from pathlib import Path

from engine.errors import SetupError


def get_ray_environment(host: str) -> dict[str, str]:
    """Return the variables for a cluster at `host`. Ray reads them when it is imported."""
    if not find_spec("ray"):
        raise SetupError("a cluster needs the `ray` extra: pip install '.[ray]'")
    token_path = os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token"
    is_loopback = host in ("localhost", "::1") or host.startswith("127.")
    return {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # otherwise Ray reports that reporting is disabled
        "RAY_AUTH_MODE": "token",  # otherwise any client that reaches a port can run code
        "RAY_AUTH_TOKEN_PATH": str(token_path),
        # Despite its name, 0 stops Ray from replacing loopback with an external address.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": str(int(not is_loopback)),
    }
