"""A server's settings. Each is an option of `lookalike serve` and a `LOOKALIKE_*` variable."""

import ipaddress
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from lookalike.cores import usable_cores
from lookalike.embedding.settings import EmbeddingSettings
from lookalike.errors import InvalidInputError
from lookalike.limits import MIB, Limits

ENV_PREFIX = "LOOKALIKE_"
Role = Literal["embedding", "clustering", "search"]


class Settings(Limits, EmbeddingSettings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True)

    home: Path = Field(Path(".lookalike"), description="Where the catalog and its images are kept.")
    model: Path | None = Field(
        None, description="The first model, until a rollout replaces it; HOME/model if unset."
    )
    database: str | None = Field(
        None, repr=False, description="A postgresql:// URL, in place of SQLite in HOME."
    )
    image_store: str | None = Field(
        None, description="A folder or s3:// URL for the catalog's images; HOME/images if unset."
    )
    models: str | None = Field(
        None, description="A folder or s3:// URL for published models; HOME/models if unset."
    )
    scratch: Path | None = Field(
        None, description="A local folder for what can be made again; HOME/scratch if unset."
    )
    snapshots: str | None = Field(
        None, description="A folder or s3:// URL through which new replicas get an index snapshot."
    )

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(50051, ge=0, le=65535, description="The port; 0 picks a free one.")
    probe_port: int | None = Field(
        None, gt=0, le=65535, description="A port for health checks alone, always in plaintext."
    )
    metrics_port: int | None = Field(
        None, gt=0, le=65535, description="A port for Prometheus; further processes take the next."
    )
    otlp_endpoint: str | None = Field(
        None, repr=False, description="Where to send traces over OTLP/gRPC, as a URL."
    )
    embedding_target: str | None = Field(None, description="HOST:PORT of the embedding service.")
    clustering_target: str | None = Field(None, description="HOST:PORT of the clustering service.")
    peer_connections: int = Field(
        4, gt=0, description="Connections to each embedding replica; allow two for each process."
    )

    read_keys: Path | None = Field(None, description="A file of the keys that may read.")
    write_keys: Path | None = Field(None, description="A file of the keys that may also write.")
    key_file: Path | None = Field(
        None, description="Holds the key for calls to the other services; --read-keys if unset."
    )
    tls_cert: Path | None = Field(None, description="This server's certificate; turns TLS on.")
    tls_key: Path | None = Field(None, description="The certificate's private key.")
    tls_client_ca: Path | None = Field(
        None, description="Admit only callers with a certificate from these authorities."
    )
    tls_ca: Path | None = Field(
        None, description="Call the other services with TLS, trusting these authorities."
    )
    behind_mesh: bool = Field(
        False, description="Allow a host other than loopback: a service mesh guards the port."
    )

    processes: int = Field(
        1, gt=0, le=256, description="Processes on the port. Each connection stays with one."
    )
    threads: int = Field(
        default_factory=usable_cores,
        gt=0,
        description="Threads for images, and again for searches; the CPU quota if unset.",
    )

    graph_candidates: int = Field(
        160,
        gt=0,
        description="Search effort: at most about one true neighbour in this many is missed.",
    )
    graph_cost: float = Field(
        120,
        ge=0,
        description="Up to this times the effort, catalogs are scanned exactly; 0 never scans.",
    )
    poll_seconds: float = Field(0.2, gt=0, description="How often to look for others' writes.")
    keep_unused_seconds: float = Field(
        86400, ge=0, description="How long an image and its vector outlive their last product."
    )

    max_calls: int = Field(512, gt=0, description="Calls in progress; more are refused at once.")
    max_calls_bytes: int = Field(
        1024 * MIB, gt=0, description="Bytes in all requests in progress; more are refused."
    )
    max_model_bytes: int = Field(8192 * MIB, gt=0, description="Bytes in an uploaded model.")
    call_seconds: float = Field(300, gt=0, description="Longest call, whatever its own deadline.")
    drain_seconds: float = Field(25, ge=0, description="Time for calls to finish after SIGTERM.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="`debug` adds a line for every call."
    )

    @property
    def model_path(self) -> Path:
        return self.model or self.home / "model"

    @property
    def scratch_path(self) -> Path:
        return self.scratch or self.home / "scratch"

    @property
    def address(self) -> str:
        """HOST, as gRPC writes it before a port."""
        return f"[{self.host}]" if ":" in self.host else self.host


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


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
