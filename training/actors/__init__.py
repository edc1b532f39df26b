"""Actors: processes that generate trajectories while the learner trains."""
