"""Measures of playing strength. Each gets its moves from `act`, as a client does."""
