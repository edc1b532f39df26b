"""Every bundled model through every interface, from 1 to 20,000 simulations and 1 to 256 clients.

Starts its own server on a loopback port. Run with `python -m benchmarks.latency [MODEL...]`.
"""

import argparse
import http.client
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from statistics import median
from timeit import Timer

import numpy as np
import psutil
import sgfmill.common
from sgfmill import sgf_properties

from benchmarks.serving import format_percentile, print_header, print_row, run_server, sample_states
from clients import Client
from engine import Engine, InvalidRequest
from engine.search.searcher import Search, Searcher
from training.external.engine_process import UciProgram

BUDGETS = (1, 50, 800, 20_000)
CLIENT_COUNTS = (1, 64, 256)
PROTOCOLS = {"chess": "uci", "shogi": "usi"}


def time_call(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def measure_latencies(acts, inputs):
    """Return each interface's median in milliseconds. They take turns, for up to a second each."""
    times = []
    for state in inputs:
        times.append([time_call(act, state) for act in acts])
        if sum(map(sum, times)) > len(acts):
            break
    return [f"{1000 * median(column):,.1f}" for column in zip(*times, strict=True)]


def measure_throughput(source, name, inputs, client_count):
    """Return simulations a second, while each client requests 200 at a time."""
    simulations = 0
    start = time.perf_counter()
    with ThreadPoolExecutor(client_count) as pool:
        while time.perf_counter() < start + 1:
            replies = pool.map(
                partial(source.act, name, simulations=200), inputs[: max(8, client_count)]
            )
            simulations += sum(reply.simulations for reply in replies)
    return simulations / (time.perf_counter() - start)


def measure_network_share(dynamics, workload):
    """Return the network's own time for the batches of `workload`, over the time of `workload`.

    Each batch is run once more to time it, so that both are measured under the same machine load.
    """
    evaluate = dynamics.evaluate_leaves
    network_seconds = []
    dynamics.evaluate_leaves = lambda rows: (
        evaluate(rows),
        network_seconds.append(time_call(evaluate, rows)),
    )
    seconds = time_call(workload) - sum(network_seconds)
    dynamics.evaluate_leaves = evaluate
    return f"{sum(network_seconds) / seconds:.0%}"


def create_search(loaded, state, simulations):
    position = loaded.model.game.read(state)
    return Search(position, position.legal_actions(), simulations, loaded.model.manifest.search)


def measure_shares(engine, name, inputs, simulations, concurrency):
    """Return the network's share of searches, and of whole requests."""
    loaded = engine.load(name)
    groups = [inputs[:concurrency]] if concurrency > 1 else [[s] for s in inputs[:4]]
    dynamics = loaded.searchers["learned"].dynamics
    searcher = Searcher(dynamics)
    searches = [[create_search(loaded, s, simulations) for s in g] for g in groups]
    request = {"model": name, "simulations": simulations}
    bodies = [[request | {"state": state} for state in group] for group in groups]
    workloads = (
        lambda: list(map(searcher.search, searches)),
        lambda: list(map(engine.batch, bodies)),
    )
    return " / ".join(measure_network_share(dynamics, workload) for workload in workloads)


def measure_growth(loaded, state, simulations):
    """Return microseconds and bytes a simulation, in a newly allocated tree."""
    searcher = Searcher(loaded.searchers["learned"].dynamics)
    search = create_search(loaded, state, simulations)
    before = psutil.Process().memory_info().rss
    seconds = time_call(searcher.search, [search])
    used = psutil.Process().memory_info().rss - before
    return f"{1e6 * seconds / simulations:.1f} µs, {used / simulations:,.0f} B"


def print_latencies(engine, client, inputs):
    print_header("ms: Python / HTTP / UCI or USI", *(f"{budget:,}" for budget in BUDGETS))
    for name in inputs:
        with ExitStack() as stack:
            acts = [partial(source.act, name) for source in (engine, client)]
            if name in PROTOCOLS:
                program = UciProgram(
                    f"'{sys.executable}' -m clients.{PROTOCOLS[name]}", {}, PROTOCOLS[name]
                )
                stack.enter_context(closing(program)).start_game()
                acts.append(
                    lambda s, simulations, p=program: p.find_best_move(s, f"nodes {simulations}")
                )
            sets = ([partial(act, simulations=budget) for act in acts] for budget in BUDGETS)
            print_row(
                f"`{name}`", *(" / ".join(measure_latencies(each, inputs[name])) for each in sets)
            )


def print_http_overhead(engine, client, inputs):
    connection = http.client.HTTPConnection(client.pool.host, client.pool.port)

    def post_request(name, state, simulations):
        body = {"model": name, "state": state, "simulations": simulations}
        connection.request("POST", "/act", json.dumps(body).encode())
        json.loads(connection.getresponse().read())

    print_header("Added to the median, ms", "By HTTP", "By HTTP and the Python client")
    for name in inputs:
        if engine.load(name).info.frames:  # the server would have cached the frames
            continue
        acts = [partial(act, name, simulations=1) for act in (engine.act, post_request, client.act)]
        times = [[time_call(act, state) for act in acts] for state in inputs[name]]
        in_process, *over_http = (1000 * median(column) for column in zip(*times, strict=True))
        print_row(f"`{name}`", *(f"{figure - in_process:.1f}" for figure in over_http))


def print_throughput(engine, client, inputs):
    print_header(
        "Simulations a second: Python / HTTP", *(f"{count} at once" for count in CLIENT_COUNTS)
    )
    for name in inputs:
        rates = (
            [measure_throughput(one, name, inputs[name], n) for one in (engine, client)]
            for n in CLIENT_COUNTS
        )
        print_row(f"`{name}`", *(f"{round(a, -2):,.0f} / {round(b, -2):,.0f}" for a, b in rates))


def print_network_shares(engine, client, inputs):
    print_header("Of the network's rate: search / requests", "1 of 800 simulations", "64 of 200")
    for name in inputs:
        print_row(
            f"`{name}`",
            *(measure_shares(engine, name, inputs[name], *n) for n in [(800, 1), (200, 64)]),
        )


def print_growth(engine, client, inputs):
    print_header("One simulation", "of 2,000", "of 20,000")
    for name in inputs:
        print_row(
            f"`{name}`",
            *(measure_growth(engine.load(name), inputs[name][0], n) for n in (2000, 20_000)),
        )


def print_frame_latencies(engine, client, inputs):
    print_header("1,000 steps over HTTP", "Median", "99%")
    for name in inputs:
        if (game := engine.load(name).model.game).frames:
            times = [time_call(client.act, name, state) for state in sample_states(game, 1000)]
            print_row(f"`{name}`", format_percentile(times, 50), format_percentile(times, 99))


def generate_long_game(game, move_count):
    """Return the moves and labels of a random game that avoids captures, passes and mates."""
    rng = np.random.default_rng(0)
    position = game.read({})
    moves = []
    labels = []
    while len(moves) < move_count:
        avoided = {*position.captures(), len(game.action_names) - 1}  # the last is Go's pass
        actions = sorted(
            rng.permutation(position.legal_actions()).tolist(), key=avoided.__contains__
        )
        action = next((one for one in actions if position.play(one).legal_actions()), None)
        if action is None:  # Connect Four's board is full, so the longer lists time a refusal
            return (moves * move_count)[:move_count], []
        moves.append(position.spell(action))
        labels.append(position.label(action))
        position = position.play(action)
    return moves, labels


def format_notations(game, moves, labels):
    """Return the `state` of one game in each notation that `game` reads."""
    numbered = [f"{ply // 2 + 1}. " * (ply % 2 == 0) + move for ply, move in enumerate(labels)]
    states = {"list": {"moves": moves}, "string": {"moves": " ".join(moves)}}
    if labels:
        states["numbered"] = {"moves": " ".join(numbered)}
        states["other case"] = {"moves": [move.swapcase() for move in moves]}
    if "pgn" in game.state_schema.model_fields:
        states["PGN"] = {"pgn": " {[%clk 0:01:00]}\n".join(numbered)}
    if "sgf" in game.state_schema.model_fields:
        size = game.board.width
        points = (sgfmill.common.move_from_vertex(move, size) for move in moves)
        nodes = (
            f";{'BW'[ply % 2]}[{sgf_properties.serialise_go_point(point, size).decode()}]"
            for ply, point in enumerate(points)
        )
        states["SGF"] = {"sgf": f"(;SZ[{size}]{''.join(nodes)})"}
    return states


def measure_parse_seconds(game, state, is_legal, call_count):
    """Return the CPU time of one `game.read`, in the fastest of five runs."""

    def read_state():
        with suppress(*[] if is_legal else [InvalidRequest]):
            game.read(state)

    return min(Timer(read_state, timer=time.thread_time).repeat(5, call_count)) / call_count


def print_parse_times(engine, client, inputs):
    print_header("Parsing, CPU ms", "400 moves", "4,000 moves", "Ratio")
    for name in inputs:
        if not (game := engine.load(name).model.game).board:
            continue
        moves, labels = generate_long_game(game, 4000)
        short_states = format_notations(game, moves[:400], labels[:400])
        for notation, state in format_notations(game, moves, labels).items():
            short = measure_parse_seconds(game, short_states[notation], bool(labels), 10)
            long = measure_parse_seconds(game, state, bool(labels), 1)
            cells = f"{1000 * short:.2f}", f"{1000 * long:.2f}", f"{long / short:.1f}"
            print_row(f"`{name}`, {notation}", *cells)


TABLES = {
    "lone": print_latencies,
    "overhead": print_http_overhead,
    "crowds": print_throughput,
    "shares": print_network_shares,
    "growth": print_growth,
    "frames": print_frame_latencies,
    "parsing": print_parse_times,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    arguments = parser.parse_args()
    with (
        run_server("--device", "cpu") as served,
        Engine(device="cpu") as engine,
        Client(served.url) as client,
    ):
        time.sleep(1)
        idle_cpu_percent = served.process.cpu_percent(interval=5)
        print(f"Ready in {served.start_seconds:.1f} s.")
        print(f"Idle: {served.get_megabytes():.0f} MB, {idle_cpu_percent}% of a core.")
        names = arguments.models or engine.sources
        inputs = {
            name: sample_states(engine.load(name).model.game, max(CLIENT_COUNTS)) for name in names
        }
        for name in arguments.tables:
            TABLES[name](engine, client, inputs)


if __name__ == "__main__":
    main()
