"""The exceptions of the public API, and helpers for their messages."""

from pydantic import ValidationError


class ActError(Exception):
    """A request that got no answer. `field` names the invalid part of it, if any."""

    status = 500

    def __init__(self, field: str | None, cause: str) -> None:
        super().__init__(field, cause)
        self.field = field
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.field}: {self.cause}" if self.field else self.cause


class Unauthorized(ActError):
    status = 401


class UnknownModel(ActError):
    status = 404


class RequestTimeout(ActError):
    status = 408


class ModelChanged(ActError):
    """The request pinned a `model_version` other than the one that is served."""

    status = 409


class TooLarge(ActError):
    status = 413


class InvalidRequest(ActError):
    status = 422


class Unavailable(ActError):
    """The engine is full or has stopped. The same request may succeed later."""

    status = 503


ERRORS = {error_type.status: error_type for error_type in ActError.__subclasses__()}


class SetupError(Exception):
    """A model, device, file or setting that cannot be used. Commands print it as one line."""


def quote(text: object) -> str:
    """Return a user's text, truncated and escaped, so that it is safe in any message or log."""
    text = str(text)
    return ascii(text[:40]) + ("..." if len(text) > 40 else "")


def describe_first_error(error: ValidationError, within: str = "") -> tuple[str, str]:
    """Return the field and cause of the first validation failure, without echoing the input."""
    failure = error.errors(include_input=False, include_url=False)[0]
    field = within
    for part in failure["loc"]:
        field += f"[{part}]" if isinstance(part, int) else "." + quote(part).replace("'", "")
    if failure["type"] == "extra_forbidden":
        return field.lstrip("."), "unknown field"
    return field.lstrip("."), failure["msg"].removeprefix("Value error, ")
