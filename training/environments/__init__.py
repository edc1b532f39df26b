"""Batched environments for self-play."""
