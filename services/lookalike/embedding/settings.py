"""The settings of the embedding service."""

from typing import Literal

from pydantic import BaseModel, Field

from lookalike.limits import MIB


class EmbeddingSettings(BaseModel):
    device: Literal["cpu", "cuda"] = Field("cpu", description="Where the model runs.")
    model_batch: int | None = Field(
        None, gt=0, description="Most images in a run of the model; 8 if unset, or 32 with CUDA."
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
