"""One of several parts of a catalog, which separate imports can take at the same time."""

import hashlib
import re
from dataclasses import dataclass
from typing import Self

from lookalike.errors import InvalidInputError


@dataclass(frozen=True)
class Shard:
    """A product's id alone decides its shard, so the server's products fall into the same ones."""

    index: int = 0
    count: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.index < self.count:
            raise InvalidInputError(
                f"there is no shard {self.index}/{self.count}; those of 4, say, are 0/4 to 3/4"
            )

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)):
            raise InvalidInputError(f"--shard takes INDEX/COUNT, such as 0/4; not {text!r}")
        return cls(int(match[1]), int(match[2]))

    def __contains__(self, product_id: str) -> bool:
        if self.count == 1:
            return True
        digest = hashlib.sha256(product_id.encode()).digest()
        return int.from_bytes(digest[:8]) % self.count == self.index
