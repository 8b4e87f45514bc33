"""Every product's look-alikes and cluster, as the rows of a table."""

import json
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict

from lookalike.client import Client
from lookalike.client.retries import catalog_pages, with_retries
from lookalike.client.status import from_message
from lookalike.errors import ModelMismatchError, NoPhotoError, NotFoundError
from lookalike.storage.tables import Row, write_table
from lookalike.terminal.progress import progress
from lookalike.v1.catalog_pb2 import Product
from lookalike.v1.search_pb2 import (
    BatchRecommendResponse,
    GetInfoResponse,
    Recommendation,
    RecommendRequest,
    RecommendResponse,
)

COLUMNS = {
    "product_id": "string",
    "cluster": "int32",
    "rank": "int32",
    "recommended_id": "string",
    "distance": "float32",
    "model_id": "string",
    "score": "float32",
    "empty_reason": "string",
}
BATCHES_AT_ONCE = 4  # Servers then work while rows are written, and replicas share the load.
# By name, the type of each column that the rules ask for, and how a result gives its cell.
Extras = dict[str, tuple[str, Callable[[Recommendation], Any]]]


@dataclass
class ExportSummary:
    lists: int = 0
    empty: int = 0
    example: str = ""  # the first empty list's product, and why it is empty


def export_recommendations(
    client: Client, rules: RecommendRequest, out: Path, *, by_group: bool = False
) -> ExportSummary:
    """Ask `rules` with each product as its query, or with each group and each ungrouped product."""
    info, done = client.info(), ExportSummary()
    page_size = max(1, min(info.limits.batch_size, info.limits.batch_results // rules.page_size))
    extras = _extras(rules, info)

    def rows() -> Iterator[Row]:
        with progress("Exporting", info.products) as advance:
            pages = catalog_pages(client, page_size)
            for listed, products, batch in _batches(client, rules, pages, by_group):
                for product, response in _answers(products, batch.result(), info.model_id):
                    done.lists += 1
                    if not response.results:
                        done.empty += 1
                        done.example = done.example or f"{product.id}: {response.empty_reason}"
                    yield from _rows(product, response, extras)
                advance(listed)

    write_table(out, COLUMNS | {name: kind for name, (kind, _) in extras.items()}, rows())
    return done


def _extras(rules: RecommendRequest, info: GetInfoResponse) -> Extras:
    extras: Extras = {}
    if rules.pins:
        extras["pinned"] = "bool", attrgetter("pinned")
    if rules.HasField("fallback_filter"):
        extras["fallback"] = "bool", attrgetter("fallback")
    if rules.return_image_urls:
        extras["image_url"] = "string", attrgetter("image_url")
    everything = [attribute.name for attribute in info.attributes if rules.return_attributes]
    for name in rules.attribute_names or everything:
        extras[f"attributes.{name}"] = "string", _attribute_cell(name)
    return extras


def _attribute_cell(name: str) -> Callable[[Recommendation], str | None]:
    """One attribute may have several types, so all but text are written as JSON."""

    def cell(result: Recommendation) -> str | None:
        if name not in result.attributes:
            return None
        value: object = MessageToDict(result.attributes.fields[name])
        if isinstance(value, float):
            return repr(value).removesuffix(".0")
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return cell


def _batches(
    client: Client, rules: RecommendRequest, pages: Iterator[list[Product]], by_group: bool
) -> Iterator[tuple[int, list[Product], Future[BatchRecommendResponse]]]:
    """Each page's length, the products that it gives as queries, and their answers, asked ahead."""
    asked: deque[tuple[int, list[Product], Future[BatchRecommendResponse]]] = deque()
    groups: set[str] = set()
    with ThreadPoolExecutor(BATCHES_AT_ONCE, "export") as callers:
        for page in pages:
            products = list(_new_groups(page, groups)) if by_group else page
            queries = [RecommendRequest() for _ in products]
            for query, product in zip(queries, products, strict=True):
                query.CopyFrom(rules)
                query.product_id = product.id
            answers = callers.submit(with_retries, client.batch_recommend, queries)
            asked.append((len(page), products, answers))
            if len(asked) == BATCHES_AT_ONCE:
                yield asked.popleft()
        yield from asked


def _new_groups(page: list[Product], seen: set[str]) -> Iterator[Product]:
    """A group has the cluster of its first product."""
    for product in page:
        if (key := product.group_id or product.id) not in seen:
            seen.add(key)
            yield Product(id=key, cluster=product.cluster)


def _answers(
    products: list[Product], batch: BatchRecommendResponse, model_id: str
) -> Iterator[tuple[Product, RecommendResponse]]:
    for product, answer in zip(products, batch.results, strict=True):
        if answer.HasField("error"):
            if not isinstance(error := from_message(answer.error), NotFoundError):
                raise error
            if not isinstance(error, NoPhotoError):
                continue  # It has been deleted since it was listed.
            answer.response.model_id, answer.response.empty_reason = model_id, str(error)
        elif answer.response.model_id != model_id:
            raise ModelMismatchError("the server changed its model meanwhile; export again")
        yield product, answer.response


def _rows(product: Product, response: RecommendResponse, extras: Extras) -> Iterator[Row]:
    own, model_id = (product.id, product.cluster), response.model_id
    if not response.results:
        yield *own, None, None, None, model_id, None, response.empty_reason, *[None] * len(extras)
    for rank, result in enumerate(response.results, 1):
        # Nine digits hold a 32-bit number exactly; Python would print seventeen.
        distance, score = float(f"{result.distance:.9g}"), float(f"{result.score:.9g}")
        cells = [cell(result) for _, cell in extras.values()]
        yield *own, rank, result.product_id, distance, model_id, score, None, *cells
