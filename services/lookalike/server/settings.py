"""A server's settings. Each is an option of `lookalike serve` and a `LOOKALIKE_*` variable."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from lookalike.concurrency.cores import usable_cores
from lookalike.embedding.settings import EmbeddingSettings
from lookalike.errors import InvalidInputError
from lookalike.limits import MIB, Limits, setting
from lookalike.records.locations import is_loopback
from lookalike.transport.settings import TransportSettings

ENV_PREFIX = "LOOKALIKE_"
Role = Literal["embedding", "clustering", "search"]


class Settings(Limits, EmbeddingSettings, TransportSettings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True)

    home: Path = setting(Path(".lookalike"), "The folder for all of the server's data.")
    model: Path | None = setting(None, "The model to use until one is active; HOME/model if unset.")
    database: str | None = setting(
        None, "The catalog's postgresql:// URL; SQLite in HOME if unset.", repr=False
    )
    image_store: str | None = setting(
        None, "A folder or s3:// URL for the catalog's images; HOME/images if unset."
    )
    models: str | None = setting(
        None, "A folder or s3:// URL for published models; HOME/models if unset."
    )
    scratch: Path | None = setting(
        None, "A local folder for snapshots and downloads; HOME/scratch if unset."
    )
    snapshots: str | None = setting(
        None, "A folder or s3:// URL for index snapshots that start new replicas fast."
    )
    metrics_port: int | None = setting(
        None, "Serve Prometheus metrics; process N uses this port + N.", gt=0, le=65535
    )
    otlp_endpoint: str | None = setting(None, "Send traces to this OTLP/gRPC URL.", repr=False)
    embedding_target: str | None = setting(None, "HOST:PORT of the embedding service.")
    clustering_target: str | None = setting(None, "HOST:PORT of the clustering service.")
    peer_connections: int = setting(
        4, "Connections to each embedding replica; use twice its --processes.", gt=0
    )
    key_file: Path | None = setting(
        None, "A file with the API key for the other services; --read-keys if unset."
    )
    tls_ca: Path | None = setting(None, "Call the other services over TLS, trusting these CAs.")
    threads: int = Field(
        default_factory=usable_cores,
        gt=0,
        description="Threads that embed images, and as many that search; one a core if unset.",
    )
    graph_candidates: int = setting(
        160,
        "Approximate search misses at most about one true neighbour in this many. "
        "Higher values are more exact and slower.",
        gt=0,
    )
    graph_cost: float = setting(
        50,
        "Catalogs of up to --graph-cost times --graph-candidates images (8,000 by "
        "default) are searched by brute force, and larger ones approximately.",
        ge=0,
    )
    answer_cache_bytes: int = setting(
        32 * MIB, "Bytes of answers to remember until the next write; 0 remembers none.", ge=0
    )
    poll_seconds: float = setting(0.2, "Seconds between polls for other replicas' writes.", gt=0)
    keep_unused_seconds: float = setting(
        86400, "Delete an image once no product has used it for this long.", ge=0
    )
    max_model_bytes: int = setting(8192 * MIB, "The largest model upload, in bytes.", gt=0)

    @property
    def model_path(self) -> Path:
        return self.model or self.home / "model"

    @property
    def scratch_path(self) -> Path:
        return self.scratch or self.home / "scratch"


def load_settings(**given: Any) -> Settings:
    """Settings from the values that are not None, then the environment, then the defaults."""
    try:
        settings = Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        # Pydantic's own text would repeat the value, which may hold a password.
        first = error.errors()[0]
        name = str(first["loc"][0])
        raise InvalidInputError(
            f"--{name.replace('_', '-')} ({ENV_PREFIX}{name.upper()}): {first['msg'].lower()}"
        ) from None
    if settings.tls_client_ca and not settings.tls_cert:
        raise InvalidInputError("--tls-client-ca needs --tls-cert and --tls-key")
    knows_callers = settings.read_keys or settings.write_keys or settings.tls_client_ca
    is_guarded = settings.behind_mesh or (settings.tls_cert and knows_callers)
    if not (is_guarded or is_loopback(settings.host)):
        raise InvalidInputError(
            f"on {settings.host!r}, others could read and change the catalog, or overhear its "
            "keys. Listen on loopback; or give --tls-cert and --tls-key, with --write-keys or "
            "--tls-client-ca; or pass --behind-mesh if a service mesh guards the port"
        )
    return settings
