"""The products that a mixed run writes, chosen to do a live catalog the least harm.

They have no attributes, since `GetInfo` would go on listing the names. Their pictures are noise,
which is like no real product, and they are one group, so a query shows at most one of them.
"""

import io
import itertools
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from tenacity import Retrying, stop_after_attempt, wait_fixed

from lookalike.client import Client
from lookalike.errors import InvalidInputError, LookalikeError
from lookalike.v1.catalog_pb2 import Product, ProductImage

GROUP = "lookalike-load-test"
# The same in every run, so that a run also clears away those of one that was killed.
IDS = tuple(f"{GROUP}-{number:03}" for number in range(200))
_SIDE = 8  # Larger noise would pass for a swatch, and be left out of the index.
NOISE_BYTES = _SIDE * _SIDE * 3


def product(product_id: str, noise: bytes) -> Product:
    """Its picture ends with `noise` itself, so that new pixels can be spliced into a request."""
    from PIL import Image  # Only mixed runs pay for the import.

    Image.new("RGB", (_SIDE, _SIDE)).save(file := io.BytesIO(), "BMP")
    picture = file.getvalue()[:-NOISE_BYTES] + noise
    return Product(id=product_id, group_id=GROUP, images=[ProductImage(data=picture)])


@contextmanager
def removed_afterwards(client: Client) -> Iterator[None]:
    size = client.info().limits.batch_size
    batches = [IDS[start : start + size] for start in range(0, len(IDS), size)]
    for held in itertools.chain(*(client.batch_get(batch).products for batch in batches)):
        if held.group_id != GROUP:
            raise InvalidInputError(
                f"the catalog's own product {held.id!r} has an id that a mixed run would overwrite"
            )
    client.delete([])  # a key that may not write is refused before anything is sent
    try:
        yield
    finally:
        stops = signal.SIGINT, signal.SIGTERM
        handlers = [signal.signal(number, signal.SIG_IGN) for number in stops]
        try:
            _remove(client, batches)
        finally:
            for number, handler in zip(stops, handlers, strict=True):
                signal.signal(number, handler)


def _remove(client: Client, batches: list[tuple[str, ...]]) -> None:
    """A write that timed out may yet be applied, so this goes on until a later pass finds none."""
    try:
        for attempt in Retrying(stop=stop_after_attempt(10), wait=wait_fixed(0.5), reraise=True):
            with attempt:
                found = [key for batch in batches for key in client.delete(batch).deleted_ids]
                if found or attempt.retry_state.attempt_number == 1:
                    raise LookalikeError("they keep coming back")
    except LookalikeError as error:
        raise LookalikeError(
            f"the test's products may be left in the catalog: {error}. "
            f"Remove them with: lookalike delete {GROUP}-{{000..{len(IDS) - 1}}}"
        ) from None
