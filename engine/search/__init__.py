"""Batched tree search: `searcher` is its Python interface, and `kernels` the compiled loop."""
