"""Prometheus metrics. With several workers, each writes to a file, and any of them reports all."""

import os
import time

import prometheus_client as prometheus
from prometheus_client.multiprocess import MultiProcessCollector

from a2dcdr.embedding_store.manifest import Entry
from a2dcdr.embedding_store.row_cache import RowCache
from a2dcdr.times import to_moment

_BUCKETS = (0.001, 0.002, 0.003, 0.004, 0.006, 0.01, 0.02, 0.033, 0.05, 0.1, 0.25, 1.0, 5.0)


class Metrics:
    def __init__(self) -> None:
        self._registry = prometheus.CollectorRegistry()
        ours = {"namespace": "a2dcdr", "registry": self._registry}

        def counter(name: str, meaning: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(name, meaning, labels, **ours)  # type: ignore[arg-type]

        def gauge(name: str, meaning: str, mode: str) -> prometheus.Gauge:
            return prometheus.Gauge(name, meaning, multiprocess_mode=mode, **ours)  # type: ignore[arg-type]

        self._calls = counter("requests", "Predict calls.", "signature", "code")
        self._latency = prometheus.Histogram(
            "request_seconds",
            "Answered calls' time, with the queue.",
            ["signature"],
            buckets=_BUCKETS,
            **ours,  # type: ignore[arg-type]
        )
        self._candidates = counter("candidates", "Candidates scored.")
        self._unknown = counter("unknown_candidates", "Candidates that took the fallback row.")
        self._cache = counter("cache_rows", "Rows asked of the cache.", "result")
        self._version = gauge("version", "The lowest version that a worker serves.", "livemin")
        self._age = gauge("model_age_seconds", "Time since that was published.", "livemax")
        self._reported = {"hit": 0, "miss": 0}

    def called(self, signature: str, code: str, seconds: float) -> None:
        self._calls.labels(signature, code).inc()
        if code == "OK":
            self._latency.labels(signature).observe(seconds)

    def counted(self, candidates: int, unknown: int) -> None:
        self._candidates.inc(candidates)
        self._unknown.inc(unknown)

    def update(self, entry: Entry, cache: RowCache) -> None:
        self._version.set(entry.version)
        self._age.set(time.time() - to_moment(entry.published).timestamp())
        for result, total in {"hit": cache.hits, "miss": cache.misses}.items():
            self._cache.labels(result).inc(total - self._reported[result])
            self._reported[result] = total

    def text(self) -> bytes:
        registry = self._registry
        if os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
            registry = prometheus.CollectorRegistry()
            MultiProcessCollector(registry)
        return prometheus.generate_latest(registry)
