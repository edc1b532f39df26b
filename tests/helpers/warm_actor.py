"""Preloaded by the tests' fork server, so that no actor imports the engine or loads its kernels."""

import training.actors.local_worker  # noqa: F401
from engine.dynamics import LearnedDynamics
from engine.games import discover_games
from engine.model import Model
from engine.search.searcher import Searcher

Searcher(LearnedDynamics(Model.load("cartpole")))
discover_games.cache_clear()  # a test may install a plugin
