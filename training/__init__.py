"""Trains MuZero networks in PyTorch and exports them as models for the engine."""
