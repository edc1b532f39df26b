"""Tests a loopback server under overload, near deadlines, and beside other requests.

Run with `python -m benchmarks.soak [overload] [deadline] [neighbours] [greedy] [streams]`,
and optionally `--minutes N`, `--seconds N` and `--workers N`.
"""

import argparse
import asyncio
import itertools
import json
import random
import re
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from benchmarks.serving import format_percentile, print_header, print_row, run_server, sample_states
from clients import Client
from engine.contract import LIMITS
from engine.model import Model

BUDGETS = {"chess": 100, "live": 200, "connect4": 200, "go9": 50, "shogi": 50, "pong": 50}
MALFORMED = [
    b"{",
    b"[" * 50_000,
    b'{"model": "nope"}',
    b'{"model": "chess", "temperature": NaN}',
    b'{"model": "chess", "state": {"fen": "8/8/8/8/8/8/8/8 w"}}',
    b'{"model": "go9", "state": {"moves": "A2 J9 B1 A1"}}',
    b'{"model": "shogi", "state": {"sfen": "\\ud800"}}',
    b'{"model": "pong", "state": {"frames": ["AAAA"]}}',
    b'{"model": "' + b"x" * 1_000_000 + b'"}',
    b" " * 5_000_000,
]
PARTS = ["deadline", "neighbours", "greedy", "streams", "overload"]
STREAM_COUNT = 50
SWAP_COUNT = 20
TIMEOUT_SECONDS = 60  # seconds, after which a request counts as unanswered


async def open_request(port, path, body):
    """Return the reader and writer. Plain sockets leave more CPU time to the server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\n"
    writer.write(f"{head}Content-Length: {len(body or b'')}\r\n\r\n".encode() + (body or b""))
    return reader, writer


async def send_request(port, path, body=None, timeout=TIMEOUT_SECONDS):
    """Return the status and body."""
    reader, writer = await open_request(port, path, body)
    with closing(writer):
        async with asyncio.timeout(timeout):
            head = await reader.readuntil(b"\r\n\r\n")
            length = int(re.search(rb"content-length: (\d+)", head)[1])
            return int(head[9:12]), await reader.readexactly(length)


def create_requests():
    """Return request bodies, each with its position's legal moves."""
    requests = []
    for name, simulations in BUDGETS.items():
        game = Model.load("connect4" if name == "live" else name).game
        for state in sample_states(game, 50):
            position = game.read(state)
            body = {"model": name, "state": state, "simulations": simulations}
            requests.append(
                (json.dumps(body).encode(), set(map(position.spell, position.legal_actions())))
            )
    return requests


async def measure_overload(served, directory, seconds):
    rng = random.Random(0)
    bodies = create_requests()
    counts = Counter()

    async def send_random_request(kind):
        body, legal = (rng.choice(MALFORMED), ()) if kind == "malformed" else rng.choice(bodies)
        try:
            timeout = rng.uniform(0, 0.3) if kind == "abandoned" else TIMEOUT_SECONDS
            status, answer = await send_request(served.port, "/act", body, timeout)
            illegal = status == 200 and json.loads(answer)["move"] not in legal
            counts[kind, "ILLEGAL MOVE" if illegal else status] += 1
        except (TimeoutError, OSError, asyncio.IncompleteReadError) as error:
            is_intended = kind == "abandoned" and isinstance(error, TimeoutError)
            counts[kind, "disconnected" if is_intended else "UNANSWERED"] += 1

    async def repeat_until_end(action, interval):
        while time.perf_counter() < end:
            await action()
            await asyncio.sleep(interval)

    start = time.perf_counter()
    end = time.perf_counter() + 8
    await asyncio.gather(
        *(repeat_until_end(lambda: send_random_request("good"), 0) for _ in range(32))
    )
    capacity = counts.total() / (time.perf_counter() - start)
    print(f"Capacity: {capacity:.0f} requests a second")
    counts.clear()

    health_seconds = []
    memory = []
    models = itertools.count(1)

    async def probe_health():
        start = time.perf_counter()
        counts["healthz", (await send_request(served.port, "/healthz"))[0]] += 1
        health_seconds.append(time.perf_counter() - start)
        memory.append(served.get_megabytes())

    async def swap_model():
        model = Model.load("connect4")
        manifest = model.manifest.model_copy(update={"training": {"version": next(models)}})
        await asyncio.to_thread(Model(manifest, model.files).save, directory)

    next_arrival = time.perf_counter()
    end = time.perf_counter() + seconds
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(repeat_until_end(probe_health, 0.05))
        tasks.create_task(repeat_until_end(swap_model, seconds / SWAP_COUNT))
        while next_arrival < end:
            # The good requests alone are twice the capacity.
            next_arrival += rng.expovariate(2 * capacity / 0.8)
            await asyncio.sleep(next_arrival - time.perf_counter())
            tasks.create_task(
                send_random_request(rng.choices(["good", "malformed", "abandoned"], [8, 1, 1])[0])
            )
    for (kind, status), count in sorted(counts.items(), key=str):
        print(f"{kind} {status}: {count:,}")
    metrics = (await send_request(served.port, "/metrics"))[1].decode()
    print(*re.findall(r"(?m)^muzero_(?:reloads_total|queue|errors_total).*", metrics), sep="\n")
    print("/healthz, median and 99%:", *(format_percentile(health_seconds, n) for n in (50, 99)))
    tenths = [np.median(part) for part in np.array_split(memory, 10)]
    print(
        "Memory by tenths, MB:", *(f"{tenth:.0f}" for tenth in tenths), f"(peak {max(memory):.0f})"
    )
    print(f"Growth from the second tenth: {max(tenths[1:]) - tenths[1]:.1f} MB")


def create_long_go_game(move_count):
    """Return random moves. Neither side passes while it has another move, so the game goes on."""
    rng = random.Random(0)
    position = Model.load("go9").game.read({})
    moves = []
    for _ in range(move_count):
        *points, pass_action = position.legal_actions()
        action = rng.choice(points or [pass_action])
        moves.append(position.spell(action))
        position = position.play(action)
    return " ".join(moves)


def create_greedy_batches():
    """Return full batches by name, each with the model that it loads."""
    max_moves = LIMITS.max_moves
    # Lower-case SAN takes the slowest path of the parser.
    chess_moves = "nf3 nf6 ng1 ng8 " * (max_moves // 4 - 1) + "e4"
    items = {
        "chess, 3,158 simulations": {"model": "chess", "simulations": 3158},
        "chess, 300,000 simulations": {"model": "chess", "simulations": 300_000},
        "chess, time_ms 60,000": {"model": "chess", "time_ms": 60_000},
        "shogi, default": {"model": "shogi"},
        "chess, long games": {"model": "chess", "state": {"moves": chess_moves}},
        "go9, long games": {"model": "go9", "state": {"moves": create_long_go_game(max_moves)}},
    }
    return {
        name: (item["model"], json.dumps([item] * LIMITS.max_batch).encode())
        for name, item in items.items()
    }


async def measure_other_client(port, name, model, seconds):
    """Alternate default and timed requests for `seconds`, without retries, and print a row."""
    states = itertools.cycle(sample_states(Model.load(model).game, 100))
    statuses = Counter()

    async def time_request(**options):
        body = json.dumps({"model": model, "state": next(states), **options}).encode()
        start = time.perf_counter()
        statuses[(await send_request(port, "/act", body))[0]] += 1
        return time.perf_counter() - start

    default_times = []
    timed_times = []
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        default_times.append(await time_request())
        timed_times += [await time_request(time_ms=100) for _ in range(10)]
    print_row(
        name,
        f"{statuses[200]} of {statuses.total()}",
        format_percentile(default_times, 50),
        format_percentile(timed_times, 50),
        format_percentile(timed_times, 99),
    )


async def measure_beside(port, name, model, loads, seconds):
    """Measure another client while each coroutine of `loads` runs."""
    async with asyncio.TaskGroup() as group:
        tasks = list(map(group.create_task, loads))
        await measure_other_client(port, name, model, seconds)
        for task in tasks:
            task.cancel()


async def send_batches(port, body):
    """Send `body` repeatedly. Abandoning it every few seconds keeps the server parsing."""
    while True:
        with suppress(TimeoutError):
            status, answers = await send_request(port, "/act/batch", body, timeout=5)
            assert status == 200, answers
            assert b'"error"' not in answers


async def read_stream(port, body):
    reader, writer = await open_request(port, "/act/stream", body)
    with closing(writer):
        while await reader.read(1 << 16):
            pass


def print_other_client_header():
    print_header("Load", "Succeeded", "Default, median", "time_ms 100, median", "99%")


async def measure_greedy_client(port, seconds):
    """The greedy client has two connections, so that one batch runs while the next is read."""
    batches = create_greedy_batches()
    print_other_client_header()
    await measure_other_client(port, "none (chess)", "chess", seconds)
    for name, (model, body) in batches.items():
        await measure_beside(
            port, name, model, [send_batches(port, body) for _ in range(2)], seconds
        )


async def measure_streams(port, seconds):
    body = json.dumps({"model": "go9", "time_ms": 3_600_000, "explain": True}).encode()
    streams = [read_stream(port, body) for _ in range(STREAM_COUNT)]
    print_other_client_header()
    await measure_beside(port, f"{STREAM_COUNT} Go streams (chess)", "chess", streams, seconds)


def measure_deadlines(client):
    inputs = sample_states(Model.load("chess").game, 100)
    for long in ({"model": "chess"}, {"model": "chess", "dynamics": "rules"}, {"model": "go9"}):
        with ThreadPoolExecutor(1) as executor:
            background = executor.submit(client.act, **long, time_ms=10_000)
            times = []
            for state in itertools.takewhile(
                lambda _, background=background: not background.done(), inputs
            ):
                start = time.perf_counter()
                client.act("chess", state, time_ms=100)
                times.append(time.perf_counter() - start)
        figures = f"{format_percentile(times, 50)}, 99%: {format_percentile(times, 99)}"
        print(f"time_ms 100 beside 10 s of {long}: {figures}, of {len(times)}")


def measure_repeatability(client):
    def get_reply(state):
        return client.act("chess", state, simulations=100).model_copy(update={"time_ms": 0})

    inputs = sample_states(Model.load("chess").game, 500)
    alone = list(map(get_reply, inputs))
    again = list(map(get_reply, inputs))
    with ThreadPoolExecutor(64) as executor:
        same = sum(
            a.move == b.move for a, b in zip(alone, executor.map(get_reply, inputs), strict=True)
        )
    print(f"The same move alone and among 63 others: {same} of 500")
    same = sum(a == b for a, b in zip(alone, again, strict=True))
    print(f"The same whole reply twice alone: {same} of 500")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--minutes", type=float, default=10, help="of overload")
    parser.add_argument("--seconds", type=float, default=30, help="of each greedy or streams row")
    parser.add_argument("--workers", default="1", help="of the server")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown parts {sorted(unknown)}; the parts are {PARTS}")
    with tempfile.TemporaryDirectory() as temporary:
        Model.load("connect4").save(directory := Path(temporary) / "live")
        for part in arguments.parts:
            flags = ["--workers", arguments.workers]
            if part not in ("greedy", "streams"):  # those test the default limits
                flags += ["--model", f"live={directory}", "--max-requests", "128"]
            with run_server(*flags) as served:
                if part == "overload":
                    asyncio.run(measure_overload(served, directory, 60 * arguments.minutes))
                elif part == "greedy":
                    asyncio.run(measure_greedy_client(served.port, arguments.seconds))
                elif part == "streams":
                    asyncio.run(measure_streams(served.port, arguments.seconds))
                else:
                    measure = measure_deadlines if part == "deadline" else measure_repeatability
                    measure(Client(served.url))


if __name__ == "__main__":
    main()
