"""Converts requests to HTTP bodies, and responses to replies or errors, for both HTTP clients."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from engine import ActError, InvalidRequest, Reply, Request, Unavailable
from engine.errors import ERRORS
from engine.games.formats.images import to_png


def convert_to_json_value(value: Any) -> object:
    """Convert an array or other iterable."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else list(value)


@lru_cache(128)
def encode_frame(pixels: bytes, shape: tuple[int, ...]) -> str:
    """Consecutive requests share all frames but one, and encoding takes longer than a search."""
    return to_png(np.frombuffer(pixels, np.uint8).reshape(shape))


def compress_frames(value: Any) -> object:
    """Like `convert_to_json_value`, but a frame becomes a PNG, hundreds of times shorter."""
    if isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim > 1:
        is_single_frame = value.ndim == 2 or value.shape[2:] in [(1,), (3,), (4,)]
        return encode_frame(value.tobytes(), value.shape) if is_single_frame else list(value)
    return convert_to_json_value(value)


def serialize_request(fields: Mapping[str, Any]) -> tuple[str, float]:
    """Validate a request. Return its JSON, and its `time_ms` in seconds (0 if unset)."""
    request = Request.read(fields)
    convert = compress_frames if "frames" in (request.state or {}) else convert_to_json_value
    try:
        body = json.dumps(request.model_dump(exclude_unset=True), default=convert)
    except TypeError:
        cause = "contains a value that is neither JSON-serializable nor an array"
        raise InvalidRequest("state", cause) from None
    return body, (request.time_ms or 0) / 1000


def deserialize_error(fields: dict[str, Any]) -> ActError:
    return ERRORS.get(fields["status"], ActError)(fields["field"], fields["cause"])


def parse_error_response(status: int, body: str | bytes) -> ActError:
    try:
        return deserialize_error(json.loads(body)["error"])
    except ValueError, KeyError, TypeError:  # such as a proxy's error page
        error_type = Unavailable if status > 500 else ActError
        return error_type(None, f"the server responded with status {status}")


class BatchState:
    """The progress of one `batch` call. Requests that got a 503 stay pending, for a retry."""

    def __init__(self, requests: list[Mapping[str, Any]]) -> None:
        self.answers: dict[int, Reply | ActError] = {}
        self.pending_bodies: dict[int, str] = {}  # both by index in `requests`
        self.search_seconds = 0.0  # the longest `time_ms`
        for index, fields in enumerate(requests):
            try:
                self.pending_bodies[index], search_seconds = serialize_request(fields)
                self.search_seconds = max(self.search_seconds, search_seconds)
            except ActError as error:
                self.answers[index] = error

    def serialize_pending(self) -> str:
        return f"[{','.join(self.pending_bodies.values())}]"

    def parse_response(self, body: bytes) -> None:
        for index, item in zip(list(self.pending_bodies), json.loads(body), strict=True):
            answer = deserialize_error(item["error"]) if "error" in item else Reply(**item)
            self.answers[index] = answer
            if not isinstance(answer, Unavailable):
                del self.pending_bodies[index]

    def get_answers(self) -> list[Reply | ActError]:
        """Return the answers in the order of the requests."""
        return [self.answers[index] for index in sorted(self.answers)]


class EventParser:
    """Parses the server-sent events of `/act/stream`, line by line."""

    def __init__(self) -> None:
        self.event_name = ""
        self.is_complete = False

    def parse_line(self, line: str) -> Reply | None:
        """Return the reply of a data line, or raise the error of an `error` event."""
        field, _, value = line.partition(": ")
        if field == "event":
            self.event_name = value
        if field != "data":
            return None
        if self.event_name == "error":
            raise parse_error_response(500, value)
        self.is_complete = self.event_name == "final"
        return Reply.model_validate_json(value)

    def check_complete(self) -> None:
        if not self.is_complete:
            raise Unavailable(None, "the stream ended before its final reply")
