"""Short training runs in the test's own process."""

import multiprocessing
import time
from contextlib import contextmanager
from unittest.mock import patch

from training.actors import local_worker
from training.loop import trainer
from training.loop.launcher import train
from training.networks import export
from training.run import parse_arguments

SMALL_RUN = [
    "positions=256",
    "steps=5",
    "replay.minimum=50",
    "replay.capacity=600",
    "self_play.games=8",
]


def make_set_flags(*changes):
    """Return the `--set` flags for changes such as "rounds=3"."""
    return [argument for change in changes for argument in ("--set", change)]


class CachingExporter(export.Exporter):
    """Traces each architecture once. Tracing is most of a short run, whose save verifies it."""

    traced_graphs = {}

    def __init__(self, network, shape, game, game_options, search):
        graphs = self.traced_graphs.setdefault(repr((shape, game.name, game_options)), {})
        trace_graph = export.trace_graph

        def trace_once(module, inputs):
            if type(module) not in graphs:
                graphs[type(module)] = trace_graph(module, inputs)
            return graphs[type(module)]

        with patch.object(export, "trace_graph", trace_once):
            super().__init__(network, shape, game, game_options, search)


@contextmanager
def share_start_up():
    """Reuse traced graphs and the actors' imports. Runs in a subprocess test the real start-up."""
    multiprocessing.set_forkserver_preload(["tests.helpers.warm_actor"])
    with (
        patch.object(trainer, "Exporter", CachingExporter),
        patch.object(local_worker, "CONTEXT", multiprocessing.get_context()),
    ):
        yield


def run_training(*arguments):
    with share_start_up():
        train(parse_arguments(list(map(str, arguments))), time.monotonic())
