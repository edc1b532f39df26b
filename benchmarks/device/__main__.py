"""The engine on a GPU, real or simulated: chess searches, HTTP, agreement, reloads and mctx.

Run with `python -m benchmarks.device [--device simulated|cuda|webgpu] [--parts PART...]`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.device.http_load import generate_load
from benchmarks.device.simulated import PEAK_RATE, SimulatedEngine
from benchmarks.serving import play_policy_games, print_header, print_row, run_server
from engine import Engine
from engine.inference.backends import list_backends, open_dynamics
from engine.inference.device_dynamics import BATCH_SIZES
from engine.inference.thread_pool import count_usable_cores
from engine.inference.verification import measure_difference
from engine.model import RECURRENT, Model, list_playable_models
from engine.scheduling.served_model import create_searcher
from engine.search.searcher import Search

CLIENT_COUNT = 64
RELOAD_COUNT = 20
RELOAD_TIME_MS = 50


def measure_rates(run, inputs, repeats=7):
    """Return each input's median simulations a second. A first, untimed run records or warms up."""
    rates = []
    for one in inputs:
        run(one)
        samples = []
        for _ in range(repeats):
            start = time.perf_counter()
            simulations = sum(result.simulations for result in run(one))
            samples.append(simulations / (time.perf_counter() - start))
        rates.append(median(samples))
    return rates


def open_engine(device):
    return SimulatedEngine() if device == "simulated" else Engine(device=device)


def measure_batches(dynamics):
    """Print the time of each batch size. Returns the rows a second of the largest."""
    print_header("Rows", "µs a batch, copies included")
    dynamics.batch.node[:] = np.arange(len(dynamics.batch.node))
    for row_count in BATCH_SIZES[RECURRENT]:
        start = time.perf_counter()
        for _ in range(100):
            dynamics.evaluate_leaves(row_count)
        seconds = (time.perf_counter() - start) / 100
        print_row(row_count, f"{1e6 * seconds:,.0f}")
    return row_count / seconds


def measure_searches(arguments, states):
    is_simulated = arguments.device == "simulated"
    with open_engine(arguments.device) as engine:
        loaded = engine.load("chess")
        searcher = create_searcher(loaded.dynamics, engine.limits)
        game = loaded.model.game

        def search_positions(positions):
            settings = loaded.model.manifest.search
            return searcher.search(
                [Search(one, one.legal_actions(), 200, settings) for one in positions]
            )

        def send_requests(group, simulations=200):
            body = {"model": "chess", "simulations": simulations}
            return engine.batch([body | {"state": state} for state in group])

        peak_rate = PEAK_RATE if is_simulated else measure_batches(loaded.dynamics)
        groups = [states[start : start + 64] for start in range(0, len(states), 64)]
        long_count = arguments.long_searches or (1 if is_simulated else 8)
        workloads = {
            "64 of 200, `Searcher.search`": (
                search_positions,
                [list(map(game.read, group)) for group in groups],
            ),
            "64 of 200, `Engine.batch`": (send_requests, groups),
            "One of 800": (lambda state: send_requests([state], 800), states[:8]),
            "One of 200,000": (lambda state: send_requests([state], 200_000), states[:long_count]),
        }
        print_header(arguments.device, "Simulations a second", "Range", "Of the rate at 1,024 rows")
        for name, workload in workloads.items():
            rates = measure_rates(*workload)
            extent = f"{min(rates):,.0f} to {max(rates):,.0f}"
            print_row(name, f"{median(rates):,.0f}", extent, f"{median(rates) / peak_rate:.0%}")


def start_server(device, *flags):
    if device == "simulated":
        return run_server(*flags, module="benchmarks.device.simulated")
    return run_server("--device", device, *flags)


def measure_http(arguments, states):
    bodies = [{"model": "chess", "state": state, "simulations": 200} for state in states]
    print_header(f"{arguments.device}, HTTP", "Simulations a second", "Median", "99%", "Failed")
    for worker_count in arguments.workers:
        with start_server(arguments.device, "--workers", str(worker_count)) as served:
            generate_load(served.port, bodies, CLIENT_COUNT)
            time.sleep(worker_count > 1)  # `/readyz` answers as soon as the first worker is up
            for client_count in arguments.clients:
                start = time.perf_counter()
                end = start + arguments.seconds
                responses = generate_load(
                    served.port, bodies, client_count, lambda end=end: time.perf_counter() > end
                )
                rate = sum(one.simulations for one in responses) / (time.perf_counter() - start)
                latencies = np.percentile([1000 * one.seconds for one in responses], [50, 99])
                print_row(
                    f"`--workers {worker_count}`, {client_count} clients",
                    f"{rate:,.0f}",
                    *(f"{latency:.1f} ms" for latency in latencies),
                    sum(one.status != 200 for one in responses),
                )


def measure_agreement(arguments, states):
    print_header("Model", "Backend", "Largest difference from the CPU, over every batch size")
    for name in list_playable_models():
        model = Model.load(name)
        dynamics = open_dynamics(model, list_backends(model, arguments.device, 1))
        print_row(f"`{name}`", dynamics.backend, f"{measure_difference(model, dynamics):.1g}")
        dynamics.close()


def reload_model(served, model, directory):
    """Save `model` with a new manifest RELOAD_COUNT times, and wait until each is being served."""
    for number in range(1, RELOAD_COUNT + 1):
        manifest = model.manifest.model_copy(update={"training": {"reload": number}})
        Model(manifest, model.files).save(directory)
        deadline = time.perf_counter() + 300
        while served.get_model("reloaded")["training"] != manifest.training:
            if time.perf_counter() > deadline:
                raise TimeoutError(f"reload {number} did not finish")
            time.sleep(0.1)
    return served.get_model("reloaded")["backend"]


def measure_reloads(arguments, states):
    model = Model.load(arguments.reload_model)
    names = "reloaded", arguments.reload_model
    bodies = [{"model": name, "time_ms": RELOAD_TIME_MS} for name in names]
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(1) as executor:
        directory = Path(temporary) / "model"
        model.save(directory)
        with start_server(arguments.device, "--model", f"reloaded={directory}") as served:
            reloads = executor.submit(reload_model, served, model, directory)
            responses = generate_load(served.port, bodies, 16, reloads.done)
    overruns = np.array([1000 * one.seconds - RELOAD_TIME_MS for one in responses])
    print_header("Reloads", "Last backend", "Requests", "Failed", "Overrun: median, 99%, most")
    print_row(
        RELOAD_COUNT,
        reloads.result(),
        len(responses),
        sum(one.status != 200 for one in responses),
        ", ".join(f"{overrun:.0f}" for overrun in np.percentile(overruns, [50, 99, 100])) + " ms",
    )


def compare_with_mctx(arguments, states):
    command = [sys.executable, "-m", "benchmarks.search", "--networks", "chess"]
    subprocess.run([*command, "--device", arguments.device], check=True)


PARTS = {
    "searches": measure_searches,
    "http": measure_http,
    "agreement": measure_agreement,
    "reloads": measure_reloads,
    "mctx": compare_with_mctx,
}
DEFAULT_PARTS = {"simulated": ["searches", "http"], "webgpu": list(PARTS)[:-1]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", default="simulated", help="simulated, cuda, cuda:N or webgpu")
    add("--parts", nargs="+", choices=PARTS, help="default: all that apply to the device")
    add("--workers", nargs="+", type=int, default=[1, max(2, count_usable_cores() // 2)])
    add("--clients", nargs="+", type=int, default=[CLIENT_COUNT])
    add("--seconds", type=float, default=5, help="of each HTTP measurement")
    add("--long-searches", type=int, help="positions; default: 8, or 1 if simulated")
    add("--reload-model", default="chess")
    add("--seed", type=int, default=0, help="of the positions")
    arguments = parser.parse_args()
    if arguments.device == "simulated":
        print("Every figure is from a simulated device. Recording takes a few minutes.")
    states = play_policy_games("chess", 256, arguments.seed)
    for name in arguments.parts or DEFAULT_PARTS.get(arguments.device, PARTS):
        PARTS[name](arguments, states)


if __name__ == "__main__":
    main()
