"""Operates the web page in Chromium."""

import shutil
from contextlib import contextmanager

import pytest

from engine.games.connect4 import Connect4, Connect4Position
from engine.games.game import Script
from engine.model import Model
from tests.helpers.node import NODE_MODULES

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
AXE_PATH = NODE_MODULES / "axe-core/axe.min.js"
IS_IDLE = """() => document.querySelector("[data-pending=''] [data-requests='0']") !== null"""
RESET_PAGE = """() => {
    sessionStorage.clear();
    localStorage.clear();
    for (const link of document.querySelectorAll("#models a")) {
        localStorage.setItem(`simulations:${link.textContent}`, 16);
    }
    history.replaceState(null, "", "/");  // so that any model's fragment opens it anew
    document.title = "";
    document.querySelector("dialog").close();
    document.getElementById("territory").checked = false;
    document.activeElement.blur();
    scrollTo(0, 0);
}"""


class TextPosition(Connect4Position):
    def __str__(self):
        return "\n".join(self.state()["board"])


class GridPlugin(Connect4):
    """A game that the page does not know. It has Connect Four's rules, and so can use its model."""

    name = "plugin"


class TextPlugin(GridPlugin):
    def script(self, state):
        return Script(TextPosition(), super().script(state).moves)


def make_plugin_model(game):
    bundled = Model.load("connect4")
    model = Model(bundled.manifest.model_copy(update={"game": game.name}), bundled.files)
    vars(model)["game"] = game
    return model


def list_page_models():
    bundled = {name: name for name in ("chess", "connect4", "go9", "shogi", "pong")}
    plugins = {"grid": GridPlugin(), "text": TextPlugin()}
    return bundled | {name: make_plugin_model(game) for name, game in plugins.items()}


@contextmanager
def launch_browser():
    path = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as runtime:
        yield runtime.chromium.launch(executable_path=path, args=OFFLINE_FLAGS)


class PageDriver:
    """One tab. It collects console errors and requests to other hosts in `errors`."""

    def __init__(self, context, url):
        self.page = context.new_page()
        self.url = url
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", self.record_console_error)
        self.page.on("request", self.record_external_request)

    def record_console_error(self, message):
        # Chromium logs every failed request, such as the API's normal response to invalid input.
        if message.type == "error" and "Failed to load resource" not in message.text:
            self.errors.append(message.text)

    def record_external_request(self, request):
        if not request.url.removeprefix("blob:").startswith((self.url, "data:")):
            self.errors.append(request.url)

    def reset(self):
        """Forget all games, and select small searches. Loading the page costs more than a test."""
        if not self.page.evaluate("Boolean(window.onhashchange)"):
            self.page.goto(self.url)
        self.page.wait_for_selector("[data-pending=''], [data-pending='retry']")
        self.page.evaluate(RESET_PAGE)

    def open_model(self, model):
        self.page.goto(f"{self.url}/#{model}")
        expect(self.page).to_have_title(f"{model} · muzero-server")
        self.wait_until_idle()

    def reload(self):
        self.page.reload()
        self.wait_until_idle()

    def wait_until_idle(self):
        self.page.wait_for_function(IS_IDLE)

    def submit_text(self, text):
        self.page.fill("#import-text", text)
        self.page.click("#import")

    def load_game(self, model, text):
        self.open_model(model)
        self.submit_text(text)
        self.wait_until_idle()

    def locate(self, target):
        """`target` is a selector or the name of a board cell."""
        is_selector = target.startswith(("#", "."))
        return self.page.locator(target if is_selector else f'[data-cell="{target}"]')

    def click(self, *targets):
        for target in targets:
            self.locate(target).click()
            self.wait_until_idle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait_until_idle()

    def swipe(self, source, target):
        """Move a finger between two cells."""
        session = self.page.context.new_cdp_session(self.page)
        start, end = (self.locate(name).bounding_box() for name in (source, target))
        for step in range(6):
            point = {axis: start[axis] + 20 + (end[axis] - start[axis]) * step / 5 for axis in "xy"}
            event = {"type": "touchMove" if step else "touchStart", "touchPoints": [point]}
            session.send("Input.dispatchTouchEvent", event)
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def choose(self, label):
        """Click an option of the open dialog."""
        self.click(f"#dialog button:has-text('{label}')")

    def get_text(self, selector):
        return self.page.locator(selector).text_content()

    def get_moves(self, selector="#moves"):
        """Return the labels in the move list, side lines included, as one string."""
        return " ".join(self.page.locator(f"{selector} button span").all_text_contents())

    def get_main_line(self):
        return self.get_moves("#moves > div:not(.side-line)")

    def get_current_move(self):
        return " ".join(self.page.locator("#moves [aria-current]").all_text_contents())

    def get_chart_heights(self):
        """Return the y coordinates of the game's chart: 10 is +1, 65 is 0 and 120 is -1."""
        points = self.page.get_attribute("#history polyline", "points")
        return [float(point.split(",")[1]) for point in points.split()]

    def find_accessibility_violations(self):
        if not AXE_PATH.exists():
            pytest.skip("axe-core is not installed")
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE_PATH.read_text())
        script = "async () => (await axe.run({resultTypes: ['violations']})).violations"
        return [
            (violation["impact"], violation["id"], violation["nodes"][0]["html"])
            for violation in self.page.evaluate(script)
        ]
