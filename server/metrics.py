"""Prometheus metrics. With several workers, each reports the sum over all processes."""

import os
import threading
from collections.abc import Iterable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from engine import ActError, Engine, ModelInfo, Reply

BUCKET_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._sampled_counts: dict[str, list[int]] = {}
        self._sample_lock = threading.Lock()

        def create_counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(name, description, labels, "muzero", registry=self.registry)

        self.errors = create_counter("errors", "Errors, also in batches and streams.", "status")
        self.searches = create_counter("searches", "Completed searches.", "model")
        self.simulations = create_counter("simulations", "Simulations of those searches.", "model")
        self.batches = create_counter("batches", "Network calls, by size.", "model", "rows_up_to")
        self.batch_rows = create_counter("batch_rows", "Leaves in network calls.", "model")
        self.reloads = create_counter("reloads", "Model reloads, by result.", "model", "result")
        self.latency = Histogram(
            "muzero_request_seconds",
            "Time from a request's arrival to the end of its response.",
            ["route", "status"],
            registry=self.registry,
            buckets=BUCKET_SECONDS,
        )
        self.queue_length = Gauge(
            "muzero_queue_searches",
            "Searches in progress or queued.",
            registry=self.registry,
            multiprocess_mode="livesum",
        )
        # `labels` validates its arguments and takes a lock, which each request need not repeat.
        self._get_search_counter = cache(self.searches.labels)
        self._get_simulation_counter = cache(self.simulations.labels)
        self._get_latency_histogram = cache(self.latency.labels)

    def record_answer(self, answer: Reply | ActError) -> None:
        if isinstance(answer, Reply):
            self._get_search_counter(answer.model).inc()
            self._get_simulation_counter(answer.model).inc(answer.simulations)
        else:
            self.errors.labels(answer.status).inc()

    def record_latency(self, route: str, status: int, seconds: float) -> None:
        self._get_latency_histogram(route, status).observe(seconds)

    def sample_engine(self, engine: Engine) -> None:
        """Copy the counts of `engine`. Updating a metric for every batch would be too slow."""
        self.queue_length.set(engine.in_progress)
        with self._sample_lock:
            for model, counts in engine.get_batch_counts().items():
                previous_counts = self._sampled_counts.get(model, [0] * len(counts))
                self._record_batches(model, counts, previous_counts)
                self._sampled_counts[model] = counts

    def _record_batches(self, model: str, counts: list[int], previous_counts: list[int]) -> None:
        """Both lists hold cumulative numbers of network calls, indexed by row count."""
        for row_count, (count, previous) in enumerate(zip(counts, previous_counts, strict=True)):
            if count > previous:
                self.batches.labels(model, 1 << (row_count - 1).bit_length()).inc(count - previous)
                self.batch_rows.labels(model).inc(row_count * (count - previous))

    def render_text(self, models: Iterable[ModelInfo]) -> bytes:
        """Return all metrics in the Prometheus text format. `models` are those served now."""
        registry = CollectorRegistry()
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(registry)
        else:
            registry.register(self.registry)
        # Built for each scrape, so that a reload leaves no series behind in any process.
        versions = Info("muzero_model", "The version served now.", ["model"], registry=registry)
        for model in models:
            versions.labels(model.name).info({"model_version": model.model_version})
        return generate_latest(registry)
