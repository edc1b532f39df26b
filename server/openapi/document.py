"""Completes the OpenAPI document with what depends on a server's models and settings."""

from collections.abc import Iterable
from typing import Any

from pydantic.json_schema import models_json_schema

from engine import ModelInfo
from engine.contract import Schema
from engine.front_end import FrontEnd
from engine.model import list_bundled_models
from server.openapi.examples import build_example_bodies
from server.openapi.operations import REF_TEMPLATE
from server.responses import JSON_MEDIA_TYPE

type JsonObject = dict[str, Any]


def complete_document(document: JsonObject, engine: FrontEnd, requires_token: bool) -> None:
    """Edit `document` in place. It is public, so with a token it names only bundled models."""
    models = engine.models()
    schemas = document["components"]["schemas"]
    state_types = (engine.load(model.name).model.game.state_schema for model in models)
    state_references = add_state_schemas(schemas, state_types)
    if requires_token:
        bundled_models = list_bundled_models()
        models = [model for model in models if model.name in bundled_models]
    for methods in document["paths"].values():
        if operation := methods.get("post"):
            content = operation["requestBody"]["content"][JSON_MEDIA_TYPE]
            name_request_schema(schemas, content["schema"], state_references)
            add_examples(content, operation["operationId"], models)
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    # An empty requirement makes the token optional, and generated clients can still send one.
    document["security"] = [{"token": []}] if requires_token else [{}, {"token": []}]


def add_state_schemas(schemas: JsonObject, state_types: Iterable[type[Schema]]) -> list[JsonObject]:
    """Add each of `state_types` to the components `schemas`, and return references to them."""
    references, root = models_json_schema(
        [(state_type, "validation") for state_type in dict.fromkeys(state_types)],
        ref_template=REF_TEMPLATE,
    )
    schemas.update(root["$defs"])
    return list(references.values())


def name_request_schema(
    schemas: JsonObject, body_schema: JsonObject, state_references: list[JsonObject]
) -> None:
    """Move the inline schema of a body, or of its items, to `schemas`, and leave a reference."""
    inline_schema = body_schema.get("items", body_schema)
    schema = inline_schema.copy()
    for name, definition in schema.pop("$defs", {}).items():
        schemas.setdefault(name, definition)  # a reply may hold the same type
    if state_schema := schema["properties"].get("state"):
        state_schema["anyOf"] = [*state_references, {"type": "null"}]
    schemas[schema["title"]] = schema
    inline_schema.clear()
    inline_schema["$ref"] = REF_TEMPLATE.format(model=schema["title"])


def add_examples(content: JsonObject, operation_id: str, models: list[ModelInfo]) -> None:
    bodies = build_example_bodies(operation_id, models)
    if bodies and "items" in content["schema"]:
        bodies = {"A batch": list(bodies.values())[:2]}
    if bodies:
        content["examples"] = {title: {"value": body} for title, body in bodies.items()}
