"""Our search beside mctx and LightZero: the same weights and roots, on one core, in one run.

Run with `python -m benchmarks.search [--lightzero PYTHON] [--chart FILE]`. docs/performance.md
says how to install the peers.
"""

import argparse
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np

from benchmarks.peers import Workload, chess, ours
from benchmarks.serving import print_header, print_row
from engine.files import check_replaceable, write_atomically

WORKLOADS = [
    Workload(actions, simulations, batch)
    for actions, simulations in [(7, 200), (18, 50), (82, 200)]
    for batch in (1, 64)
] + [Workload(1858, 800, 1), Workload(1858, 200, 64)]
NETWORKS = ("synthetic", "chess")
CHESS_WORKLOADS = [Workload(1858, 800, 1), Workload(1858, 200, 64)]
TIMEOUT_SECONDS = 40  # for a peer to compile and search once


class Peer:
    def __init__(self, python, module):
        self.command = [python, "-m", f"benchmarks.peers.{module}"]
        self.process = None

    def request(self, kind, algorithm, workload, timeout=TIMEOUT_SECONDS):
        """Return the peer's result, or None after `timeout` seconds."""
        self.process = self.process or subprocess.Popen(
            self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        watchdog = threading.Timer(timeout, self.process.kill)
        watchdog.start()
        print(json.dumps([kind, algorithm, *workload]), file=self.process.stdin, flush=True)
        line = next((line for line in self.process.stdout if line.startswith("= ")), None)
        timed_out = watchdog.finished.is_set() or (line is None and self.process.wait() == -9)
        watchdog.cancel()
        if line is None:
            if not timed_out:
                sys.exit(f"{self.command[-1]} failed")
            self.process = None
        return line and json.loads(line[2:])


def format_cell(measured):
    if measured is None:
        return f"over {TIMEOUT_SECONDS} s"
    speed, depth = measured
    return f"{float(f'{speed:.3g}'):,.0f}" + (f" ({depth:.1f})" if depth else "")


def compare_speed(algorithm, peers, workloads):
    """Print a table, and return each workload's two ratios to the best peer."""
    columns = [*peers, "Ours, 1 leaf", "Times the best peer", "Ours, 16 leaves", "Times"]
    print(f"\n| {algorithm}: actions, simulations, batch |", " | ".join(columns), "|")
    print("|---" * (1 + len(columns)) + "|")
    ratios = []
    for workload in workloads:
        peer_results = [peer.request("speed", algorithm, workload) for peer in peers.values()]
        # A peer that ran out of time is credited with finishing just then.
        best = max(
            one[0] if one else np.prod(workload[1:]) / TIMEOUT_SECONDS for one in peer_results
        )
        cells = list(map(format_cell, peer_results))
        our_results = [ours.measure_speed(algorithm, workload, n) for n in (1, 16)]
        ratios.append([speed / best for speed, _ in our_results])
        for measured, ratio in zip(our_results, ratios[-1], strict=True):
            cells += [format_cell(measured), f"{ratio:.1f}"]
        print(f"| {', '.join(map(str, workload))} |", " | ".join(cells), "|", flush=True)
    return ratios


def compare_answers(mctx):
    print("\n| The same search as mctx's | Equal visit counts | Visits in common | Equal moves |")
    print("|---|---|---|---|")
    for algorithm in ("puct", "gumbel"):
        for workload in [Workload(7, 200, 64), Workload(18, 50, 64), Workload(82, 200, 16)]:
            (their_moves, peer_results), (moves, counts) = (
                map(np.array, answer)
                for answer in (
                    mctx.request("visits", algorithm, workload),
                    ours.count_visits(algorithm, workload),
                )
            )
            print(
                f"| {algorithm}, {workload.actions} actions, {workload.simulations} simulations "
                f"| {(peer_results == counts).all(1).sum()} of {workload.batch} "
                f"| {np.minimum(peer_results, counts).sum() / counts.sum():.2%} "
                f"| {(their_moves == moves).sum()} of {workload.batch} |"
            )


def compare_chess(device):
    """Our default settings beside mctx, on the bundled chess network."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    mctx = Peer(sys.executable, "with_mctx_chess")
    print_header(f"Chess on {device}: simulations, batch", "mctx", "Ours", "Times")
    for algorithm in ("puct", "gumbel"):
        for workload in CHESS_WORKLOADS:
            peer_results = mctx.request(device, algorithm, workload, 10 * TIMEOUT_SECONDS)
            our_results = chess.measure_ours(device, algorithm, workload)
            name = f"{algorithm}: {workload.simulations}, {workload.batch}"
            print_row(
                name,
                format_cell(peer_results),
                format_cell(our_results),
                f"{our_results[0] / peer_results[0]:.1f}",
            )


def draw_chart(ratios, workloads, path):
    from matplotlib import pyplot, rc_context

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        figure, panels = pyplot.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
        for panel, (algorithm, pairs) in zip(panels, ratios.items(), strict=True):
            for index, (label, colour) in enumerate([("1 leaf", "#9ab"), ("16 leaves", "#26a")]):
                offsets = np.arange(len(pairs)) + 0.4 * index - 0.2
                bars = panel.barh(
                    offsets, np.array(pairs)[:, index], 0.4, label=label, color=colour
                )
                panel.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
            panel.set(xscale="log", xlim=(0.2, 3 * np.max(pairs)), xlabel="times the best peer")
            panel.axvline(1, color="black", linewidth=0.6)
            panel.set_title({"puct": "PUCT", "gumbel": "Gumbel"}[algorithm])
        panels[0].set_yticks(range(len(workloads)), [", ".join(map(str, one)) for one in workloads])
        panels[0].set_ylabel("actions, simulations, batch")
        panels[0].invert_yaxis()
        panels[0].legend()
        with write_atomically(path) as file:
            figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lightzero", metavar="PYTHON", help="the Python that has LightZero")
    parser.add_argument("--chart", type=Path, metavar="SVG")
    parser.add_argument("--first", type=int, help="run only this many workloads")
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=NETWORKS)
    parser.add_argument("--device", default="cpu", help="for the chess network: cpu or cuda")
    arguments = parser.parse_args()
    if arguments.chart:
        check_replaceable(arguments.chart, b"times the best peer", "this benchmark's chart")
    if arguments.device == "cpu" and hasattr(os, "sched_setaffinity"):  # the peers inherit it
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    if "chess" in arguments.networks:
        compare_chess(arguments.device)
    if "synthetic" not in arguments.networks:
        return
    peers = {"mctx": Peer(sys.executable, "with_mctx")}
    workloads = WORKLOADS[: arguments.first]
    if arguments.lightzero:
        peers["LightZero"] = Peer(arguments.lightzero, "with_lightzero")
    ratios = {name: compare_speed(name, peers, workloads) for name in ("puct", "gumbel")}
    compare_answers(peers["mctx"])
    if arguments.chart:
        draw_chart(ratios, workloads, arguments.chart)


if __name__ == "__main__":
    main()
