"""What search needs of the other two services, whether they run in its process or elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from lookalike.errors import LookalikeError
from lookalike.images import Box
from lookalike.vectors import Floats


@dataclass(frozen=True)
class Photo:
    data: bytes
    crop: Box | None = None


class Embeds(Protocol):
    async def embed(self, photos: Sequence[Photo], model_id: str) -> list[Floats | LookalikeError]:
        """Each photo's vector, or what is wrong with that photo."""


class Assigns(Protocol):
    async def assign(self, vectors: Sequence[Floats], model_id: str) -> list[int]:
        """Each vector's cluster."""
