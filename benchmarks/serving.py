"""Shared by the benchmarks: a server process, positions to send it, and table output."""

import http.client
import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
import psutil

from engine import Engine
from engine.games.formats.images import to_png
from engine.games.gym_env import make_env

START_SECONDS = 900  # software Vulkan takes minutes to verify every model


class Server(NamedTuple):
    port: int
    process: psutil.Process
    start_seconds: float

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def get_model(self, name):
        """Return a model's entry in `/models`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request("GET", "/models")
        return next(one for one in json.load(connection.getresponse()) if one["name"] == name)

    def get_megabytes(self):
        return self.process.memory_info().rss / 1e6


@contextmanager
def run_server(*flags, module="server"):
    """`muzero-serve` on a free loopback port, with its log discarded."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", module, "--port", str(port), *flags]
    start = time.perf_counter()
    process = psutil.Popen(command, stderr=subprocess.DEVNULL)
    try:
        while not is_ready(port):
            if process.poll() is not None or time.perf_counter() > start + START_SECONDS:
                sys.exit("The server did not start.")
            time.sleep(0.02)
        yield Server(port, process, time.perf_counter() - start)
    finally:
        process.terminate()
        process.wait(30)


def is_ready(port):
    with suppress(OSError):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200


def generate_random_states(game, rng):
    """Yield request states from random games, indefinitely."""
    if game.board:
        while True:
            position = game.read({})
            moves = []
            while position.outcome() is None and len(moves) < 40:
                if len(moves) > 3 and not position.endings():
                    yield {"moves": list(moves)}
                moves.append(position.spell(action := int(rng.choice(position.legal_actions()))))
                position = position.play(action)
    with make_env(game.env) as env:
        history = [env.reset(seed=0)[0]]
        while True:
            observation, _, terminated, truncated, _ = env.step(
                int(rng.integers(len(game.action_names)))
            )
            history = [env.reset()[0]] if terminated or truncated else [*history[-3:], observation]
            yield {"frames": history} if game.frames else {"observation": history[-1].tolist()}


def sample_states(game, count):
    """Return boards five moves apart, or consecutive frames, as a client sends them."""
    stride = 5 if game.board else 1
    states = list(
        islice(generate_random_states(game, np.random.default_rng(0)), 0, stride * count, stride)
    )
    return [{"frames": list(map(to_png, one["frames"]))} if game.frames else one for one in states]


def play_policy_games(name, count, seed):
    """Return shuffled states, 10 to 80 plies deep, from games that the bare policy samples."""
    rng = np.random.default_rng(seed)
    found = []
    with Engine(device="cpu", threads=1) as engine:
        game = engine.load(name).model.game
        while len(found) < count:
            moves = []
            while len(moves) <= 80 and (position := game.read({"moves": moves})).outcome() is None:
                if len(moves) >= 10 and len(moves) % 5 == 0 and not position.endings():
                    found.append({"moves": moves})
                options = {"simulations": 0, "temperature": 0.5, "seed": int(rng.integers(2**32))}
                moves = [*moves, engine.act(name, {"moves": moves}, **options).move]
    return [found[index] for index in rng.permutation(count)]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def format_percentile(times, rank):
    return f"{1000 * np.percentile(times, rank):.1f} ms"
