"""Prometheus metrics. With several workers, each answers for all."""

import os
from collections.abc import Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import REGISTRY, Collector

_SECONDS = Histogram(
    "partita_request_duration_seconds",
    "Time to answer a request.",
    ["operation", "status"],
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60),
)


@cache
def timer(operation: str, status: int) -> Histogram:
    return _SECONDS.labels(operation, status)


class _Gauges(Collector):
    def __init__(self, values: dict[str, tuple[str, float]]) -> None:
        self.values = values

    def collect(self) -> Iterator[GaugeMetricFamily]:
        return (GaugeMetricFamily(f"partita_{name}", *about) for name, about in self.values.items())


def exposition(gauges: dict[str, tuple[str, float]]) -> bytes:
    counted = REGISTRY
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        multiprocess.MultiProcessCollector(counted := CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(counted) + generate_latest(_Gauges(gauges))
