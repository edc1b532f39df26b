"""`/openapi.json`, and its examples."""

import httpx
import pytest
from jsonschema import Draft202012Validator

from engine import Engine
from server.app import make_app
from server.settings import Settings
from tests.helpers.servers import serve_in_thread


def list_post_operations(document):
    return {path: item["post"] for path, item in document["paths"].items() if "post" in item}


def run_examples(http):
    """Validate and send every example. Return the paths that have any."""
    document = http.get("/openapi.json").json()
    paths = set()
    for path, operation in list_post_operations(document).items():
        content = operation["requestBody"]["content"]["application/json"]
        validator = Draft202012Validator(content["schema"] | {"components": document["components"]})
        for example in content.get("examples", {}).values():
            validator.validate(example["value"])
            response = http.post(path, json=example["value"])
            assert response.status_code == 200, (path, response.text)
            assert '"error"' not in response.text
            paths.add(path)
    return paths


def test_schemas_and_operations_are_named(http):
    document = http.get("/openapi.json").json()
    operations = list_post_operations(document)
    assert [operation["operationId"] for operation in operations.values()] == [
        *("act", "act_batch", "act_stream", "position"),
        *("read_game_record", "write_game_record", "watch"),
    ]
    body_schema = operations["/act"]["requestBody"]["content"]["application/json"]["schema"]
    assert body_schema == {"$ref": "#/components/schemas/ActRequest"}
    *states, _ = document["components"]["schemas"]["ActRequest"]["properties"]["state"]["anyOf"]
    assert sorted(state["$ref"].rpartition("/")[2] for state in states) == [
        f"{game}State" for game in ("Atari", "Chess", "Connect4", "Go", "Shogi", "Vector")
    ]


def test_every_route_has_examples_and_all_succeed(http):
    assert run_examples(http) == set(list_post_operations(http.get("/openapi.json").json()))


@pytest.fixture(scope="module")
def custom_engine():
    with Engine({"private-name": "connect4"}, "cpu", threads=1) as engine:
        engine.keep_models(["private-name"])
        yield engine


def test_examples_use_the_models_that_are_served(custom_engine):
    with serve_in_thread(custom_engine) as url, httpx.Client(base_url=url) as http:
        paths = set(list_post_operations(http.get("/openapi.json").json()))
        assert run_examples(http) == paths - {"/watch"}


def test_a_token_is_declared_and_keeps_model_names_private(custom_engine):
    assert make_app(custom_engine).openapi()["security"] == [{}, {"token": []}]
    document = make_app(custom_engine, Settings(token="secret-token")).openapi()
    assert document["components"]["securitySchemes"]["token"]["scheme"] == "bearer"
    assert document["security"] == [{"token": []}]
    assert document["paths"]["/healthz"]["get"]["security"] == []
    assert "private-name" not in str(document)
