"""The programs that read `/openapi.json`: Swagger UI, and a generator of TypeScript clients."""

import json
import subprocess

import httpx
import pytest

from server.settings import Settings
from tests.helpers.node import NODE_MODULES
from tests.helpers.page import launch_browser
from tests.helpers.servers import serve_in_thread

TOKEN = "secret-token"
STATE = {"fen": "6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1", "moves": "Ke2 Kh8"}
PROGRAM = """
import { act, type ChessState } from "./client";

const state: ChessState = STATE;
act({ baseUrl: "URL", auth: "TOKEN", body: { model: "chess", state }, throwOnError: true }).then(
  ({ data }) => {
    const version: string = data.model_version;
    console.log(JSON.stringify([data.move, data.mate, version]));
  },
);
"""
INVALID_PROGRAM = """import { act, type ChessState, type GoState } from "./client";
export const chessState: ChessState = { komi: 6.5 };
export const goState: GoState = { komi: "6.5" };
act({ body: { model: "chess", state: { fen: 1 } } });
act({ body: { model: "chess", state: { position: "start" } } });
"""


@pytest.fixture(scope="module")
def token_url(engine):
    with serve_in_thread(engine, Settings(token=TOKEN)) as url:
        yield url


@pytest.mark.skipif(not NODE_MODULES.exists(), reason="the npm packages are not installed")
def test_a_generated_typescript_client_calls_act_with_a_typed_state(token_url, engine, tmp_path):
    def run_node(*arguments):
        command = ["node", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    (tmp_path / "openapi.json").write_bytes(httpx.get(f"{token_url}/openapi.json").content)
    generator = run_node(NODE_MODULES / ".bin/openapi-ts", "-i", "./openapi.json", "-o", "client")
    assert generator.returncode == 0, generator.stderr
    program = PROGRAM.replace("STATE", json.dumps(STATE)).replace("TOKEN", TOKEN)
    (tmp_path / "valid.ts").write_text(program.replace("URL", token_url))
    (tmp_path / "invalid.ts").write_text(INVALID_PROGRAM)

    flags = "--strict", "--module", "node20", "--skipLibCheck", "--outDir", "build"
    compiler = run_node(NODE_MODULES / ".bin/tsc", *flags, "valid.ts", "invalid.ts")
    errors = [line for line in compiler.stdout.splitlines() if not line.startswith(" ")]
    locations = [error.partition(",")[0] for error in errors]
    assert locations == [f"invalid.ts({line}" for line in (2, 3, 4, 5)], compiler.stdout

    result = run_node("build/valid.js")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == ["a1a8", 1, engine.load("chess").info.model_version]


def test_the_docs_page_loads_offline_and_sends_a_default_body_with_the_token(token_url):
    external_urls = []

    def block_request(route):
        external_urls.append(route.request.url)
        route.abort()

    with launch_browser() as browser:
        page = browser.new_page()
        page.route(lambda url: not url.startswith(token_url), block_request)
        page.goto(f"{token_url}/docs")
        page.locator(".auth-wrapper .authorize").click()
        page.locator(".modal-ux input").fill(TOKEN)
        page.locator(".modal-ux button.authorize").click()
        page.locator(".modal-ux .close-modal").click()
        operation = page.locator("#operations-default-position")
        for selector in (".opblock-summary-control", ".try-out__btn", ".execute"):
            operation.locator(selector).click()
        status = operation.locator(".live-responses-table tbody .response-col_status")
        assert status.inner_text() == "200"
    assert external_urls == []
