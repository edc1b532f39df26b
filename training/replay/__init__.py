"""Trajectories, their value targets, and the replay buffer."""
