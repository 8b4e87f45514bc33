"""Every Prometheus metric. `docs/operations.md` says how to read them."""

from contextlib import AbstractContextManager

from prometheus_client import Counter, Gauge, Histogram, Summary, disable_created_metrics

from lookalike.telemetry import traces

disable_created_metrics()
_SECONDS = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)

calls = Counter("lookalike_calls", "Calls that have ended.", ["method", "code"])
call_seconds = Histogram(
    "lookalike_call_seconds", "Time to answer a call.", ["method"], buckets=_SECONDS
)
calls_in_progress = Gauge("lookalike_calls_in_progress", "Calls that are being answered.")
lost_log_lines = Counter("lookalike_lost_log_lines", "Lines that standard error did not take.")
stage_seconds = Histogram(
    "lookalike_stage_seconds", "Time in one stage of a call.", ["stage"], buckets=_SECONDS
)

batch_images = Histogram(
    "lookalike_batch_images", "Images in a run of the model.", buckets=[2**n for n in range(9)]
)
queue_images = Gauge("lookalike_queue_images", "Images that wait to be embedded, or are being.")
cache_lookups = Counter("lookalike_cache_lookups", "Images sought in the cache.", ["result"])
cache_failures = Counter("lookalike_cache_failures", "Times that Redis failed or was too slow.")

active_model = Gauge("lookalike_active_model", "1 for the model that answers searches.", ["model"])
products = Gauge("lookalike_products", "Products that this replica can return.")
replica_lag_seconds = Gauge(
    "lookalike_replica_lag_seconds", "Time since this replica last had every write in the store."
)
answer_lookups = Counter("lookalike_answer_lookups", "Queries sought in the cache.", ["result"])
index_backlog = Gauge("lookalike_index_backlog", "Vectors that wait for the index to be rebuilt.")
snapshot_failures = Counter(
    "lookalike_snapshot_failures", "Snapshots that were damaged, or could not be written."
)
new_centroid_distance = Summary(
    "lookalike_new_centroid_distance", "L1 distance from a new image to its centroid."
)
catalog_centroid_distance = Gauge(
    "lookalike_catalog_centroid_distance", "The same, as a mean over a sample of the catalog."
)


class StageTimer:
    """A part of the work, timed and traced by `with stage():`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._seconds = stage_seconds.labels(name)

    def __call__(self) -> AbstractContextManager[object]:
        return traces.spanning(self._name, self._seconds.time())
