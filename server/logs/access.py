"""The access log: one record for each request, with its model, simulations and error."""

import logging
import re
from dataclasses import dataclass, field

from starlette.types import Scope

from engine import ActError, Reply

SCOPE_KEY = "muzero.access_entry"
MAX_TEXT_LENGTH = 300  # characters of each field that can hold user input
TOKEN_PREFIX_LENGTH = 8
PLAIN_VALUE_PATTERN = re.compile(r"[\w.,-]+", re.ASCII)

log = logging.getLogger(__name__)


@dataclass(slots=True)
class AccessEntry:
    """What the handlers of one request report to the access log."""

    requested_model: str | None = None
    simulations: dict[tuple[str, str], int] = field(default_factory=dict)  # by model and version
    first_error: str | None = None
    error_count: int = 0

    def record_body(self, body: object) -> None:
        if isinstance(body, dict) and isinstance(model := body.get("model"), str):
            self.requested_model = model[:MAX_TEXT_LENGTH]

    def record_answer(self, answer: Reply | ActError) -> None:
        """Add a search or an error. A batch and an episode have several."""
        if isinstance(answer, Reply):
            key = answer.model, answer.model_version
            self.simulations[key] = self.simulations.get(key, 0) + answer.simulations
        else:
            self.first_error = self.first_error or str(answer)
            self.error_count += 1

    def record_stream_event(self, answer: Reply | ActError) -> None:
        """A stream's reply replaces the previous one, whose simulations it includes."""
        if isinstance(answer, Reply):
            self.simulations.clear()
        self.record_answer(answer)


def get_access_entry(scope: Scope) -> AccessEntry:
    if SCOPE_KEY not in scope:
        scope[SCOPE_KEY] = AccessEntry()
    entry: AccessEntry = scope[SCOPE_KEY]
    return entry


def format_value(value: str | int) -> str:
    return str(value) if PLAIN_VALUE_PATTERN.fullmatch(str(value)) else ascii(value)


class AccessLog:
    """Reads neither the Authorization header nor the query string. `token` is the server's."""

    def __init__(self, token: str | None) -> None:
        # The prefix also finds a token that an error message has truncated.
        self._token_pattern = token and re.compile(
            f"{re.escape(token[:TOKEN_PREFIX_LENGTH])}[{re.escape(token)}]*"
        )

    def write_request(self, scope: Scope, request_id: str, status: int, seconds: float) -> None:
        details = self._describe_entry(get_access_entry(scope))
        summary = {
            "request_id": self._sanitize_text(request_id),
            "method": scope["method"],
            "path": self._sanitize_text(scope["path"]),
            "status": status,
            "duration_ms": round(1e3 * seconds, 3),
        }
        suffix = "".join(f" {name}={format_value(value)}" for name, value in details.items())
        log.info("%s %s %a %d %.1f ms%s", *summary.values(), suffix, extra=summary | details)

    def write_exception(self, request_id: str) -> None:
        request_id = self._sanitize_text(request_id)
        log.exception("%s failed", request_id, extra={"request_id": request_id})

    def _describe_entry(self, entry: AccessEntry) -> dict[str, str | int]:
        details: dict[str, str | int] = {}
        if entry.simulations:
            details["model"] = ",".join(model for model, _ in entry.simulations)
            details["model_version"] = ",".join(version for _, version in entry.simulations)
            details["simulations"] = sum(entry.simulations.values())
        elif entry.requested_model is not None:
            details["model"] = self._sanitize_text(entry.requested_model)
        if entry.first_error is not None:
            details["error_count"] = entry.error_count
            details["error"] = self._sanitize_text(entry.first_error)
        return details

    def _sanitize_text(self, text: str) -> str:
        """Return `text` truncated, and without the token if a client put it in the wrong field."""
        text = text[:MAX_TEXT_LENGTH]
        return self._token_pattern.sub("[redacted]", text) if self._token_pattern else text
