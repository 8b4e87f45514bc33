"""A server's settings. Each is an option of `lookalike serve` and a `LOOKALIKE_*` variable."""

import ipaddress
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from lookalike.cores import usable_cores
from lookalike.errors import InvalidInputError
from lookalike.limits import MIB, Limits

ENV_PREFIX = "LOOKALIKE_"
Role = Literal["embedding", "clustering", "search"]


class Settings(Limits, BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True)

    home: Path = Field(Path(".lookalike"), description="Where the catalog and its images are kept.")
    model: Path | None = Field(None, description="The model folder; HOME/model if unset.")
    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(50051, ge=0, le=65535, description="The port; 0 picks a free one.")
    behind_mesh: bool = Field(
        False, description="Allow a host other than loopback: a service mesh guards the port."
    )
    database: str | None = Field(
        None, repr=False, description="A postgresql:// URL, in place of SQLite in HOME."
    )
    embedding_target: str | None = Field(None, description="HOST:PORT of the embedding service.")
    clustering_target: str | None = Field(None, description="HOST:PORT of the clustering service.")

    device: Literal["cpu", "cuda"] = Field("cpu", description="Where the model runs.")
    threads: int = Field(
        default_factory=usable_cores,
        gt=0,
        description="Threads for images, and again for searches; the CPU quota if unset.",
    )
    model_batch: int = Field(
        8, gt=0, description="Most images in a run of the model; raise it on a GPU."
    )
    redis: str | None = Field(
        None, repr=False, description="A redis:// URL for the vector cache; in memory if unset."
    )
    redis_timeout: float = Field(
        0.25, gt=0, description="Seconds to wait for Redis before going on without it."
    )
    cache_seconds: int = Field(7 * 86400, gt=0, description="How long a vector stays cached.")
    cache_bytes: int = Field(32 * MIB, ge=0, description="Size of the in-memory vector cache.")
    queue_images: int = Field(2048, gt=0, description="Images that may wait to be embedded.")
    queue_bytes: int = Field(512 * MIB, gt=0, description="Bytes that may wait to be embedded.")

    graph_candidates: int = Field(
        160, gt=0, description="Candidates taken from the graph: more is slower and misses less."
    )
    graph_cost: float = Field(
        120,
        ge=0,
        description="Vectors scanned in the time of one graph candidate; 0 always uses the graph.",
    )
    poll_seconds: float = Field(0.2, gt=0, description="How often to look for others' writes.")
    keep_unused_seconds: float = Field(
        86400, ge=0, description="How long an image and its vector outlive their last product."
    )

    max_calls: int = Field(512, gt=0, description="Calls in progress; more are refused at once.")
    call_seconds: float = Field(300, gt=0, description="Longest call, whatever its own deadline.")
    drain_seconds: float = Field(25, ge=0, description="Time for calls to finish after SIGTERM.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="`debug` adds a line for every call."
    )

    @property
    def model_path(self) -> Path:
        return self.model or self.home / "model"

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
    if not (settings.behind_mesh or _is_loopback(settings.host)):
        raise InvalidInputError(
            f"on {settings.host!r}, anyone who reaches the port could read and change the catalog; "
            "listen on loopback, or pass --behind-mesh if a service mesh guards the port"
        )
    return settings


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
