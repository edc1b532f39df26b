"""Recorded games as trajectories. `training.games` registers the reader of each game."""
