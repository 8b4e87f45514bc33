"""How a long job waits out a busy or restarting server. Every call is safe to repeat."""

from collections.abc import Iterator

import tenacity

from lookalike.client import Client
from lookalike.errors import TRANSIENT
from lookalike.v1.catalog_pb2 import Product

PATIENCE = tenacity.stop_after_delay(120)

patiently = tenacity.Retrying(
    retry=tenacity.retry_if_exception_type(TRANSIENT),
    wait=tenacity.wait_random_exponential(multiplier=0.1, max=5),
    stop=PATIENCE,
    reraise=True,
)


def catalog_pages(client: Client, page_size: int) -> Iterator[list[Product]]:
    """`Client.products`, a page at a time, and carrying on after a transient failure."""
    token = ""
    while (page := patiently(client.list_products, page_size, token)).products:
        yield list(page.products)
        if not (token := page.next_page_token):
            return
