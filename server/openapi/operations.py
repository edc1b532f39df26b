"""The request bodies and responses that routes declare."""

from typing import Any

from engine import Request
from engine.contract import Schema
from server.responses import JSON_MEDIA_TYPE, ErrorReply

type ResponseDescriptions = dict[int | str, dict[str, Any]]

REF_TEMPLATE = "#/components/schemas/{model}"


def describe_json_body(
    request_type: type[Schema], name: str | None = None, is_list: bool = False
) -> dict[str, Any]:
    """Return the `openapi_extra` of a route that parses its own body.

    `complete_document` makes the schema a component, under `name` or else the type's name.
    """
    schema = request_type.model_json_schema(ref_template=REF_TEMPLATE)
    schema["title"] = name or schema["title"]
    content = {"schema": {"type": "array", "items": schema} if is_list else schema}
    return {"requestBody": {"required": True, "content": {JSON_MEDIA_TYPE: content}}}


# In generated JavaScript, the name `Request` would shadow the Fetch API's.
ACT_BODY = describe_json_body(Request, "ActRequest")
BATCH_BODY = describe_json_body(Request, "ActRequest", is_list=True)
PUBLIC_OPERATION: dict[str, Any] = {"security": []}
STREAM_RESPONSES: ResponseDescriptions = {200: {"content": {"text/event-stream": {}}}}
ERROR_RESPONSES: ResponseDescriptions = {
    401: {"model": ErrorReply, "description": "The bearer token is missing or invalid."},
    408: {"model": ErrorReply, "description": "Reading the body timed out."},
    404: {"model": ErrorReply, "description": "The model does not exist."},
    413: {"model": ErrorReply, "description": "The body is too large."},
    422: {"model": ErrorReply, "description": "The request is invalid."},
    503: {"model": ErrorReply, "description": "The server is at capacity. See `Retry-After`."},
}
SEARCH_ERROR_RESPONSES: ResponseDescriptions = {
    **ERROR_RESPONSES,
    409: {"model": ErrorReply, "description": "The model does not have that `model_version`."},
}
