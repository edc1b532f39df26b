"""The body and headers of an error response."""

from collections.abc import Mapping

from fastapi import Response
from pydantic import BaseModel, Field

from engine import ActError

JSON_MEDIA_TYPE = "application/json"
HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Fault(BaseModel):
    status: int = Field(description="The HTTP status, repeated for streams and batch items.")
    field: str | None = Field(description="The invalid field of the request, if any.")
    cause: str


class ErrorReply(BaseModel):
    error: Fault


def serialize_error(error: ActError) -> str:
    fault = Fault(status=error.status, field=error.field, cause=error.cause)
    return ErrorReply(error=fault).model_dump_json()


def create_error_response(error: ActError, headers: Mapping[str, str] | None = None) -> Response:
    headers = headers or HEADERS_BY_STATUS.get(error.status)
    return Response(serialize_error(error), error.status, headers, JSON_MEDIA_TYPE)
