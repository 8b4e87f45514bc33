"""What results carry from the store: attributes, and the addresses of their images."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from lookalike.collection.collection import Collection
from lookalike.index.products import Hit
from lookalike.records.locations import public_url
from lookalike.records.products import Attributes, to_json
from lookalike.search.query import Details
from lookalike.search.response_budget import ResponseBudget

_BATCH = 64  # products that are read before their size is counted
_URL = re.compile(r"https?://[^#]*", re.IGNORECASE)
_SESSION = re.compile(r";[^/;=]*=[^/]*")  # a parameter in the path, such as ;jsessionid=


class Stored(NamedTuple):
    """Both are by product id, and lack the products that have nothing to give."""

    attributes: dict[str, Attributes]
    image_urls: dict[str, str]


async def read_details(
    collection: Collection, hits: Sequence[Hit], wanted: Details, budget: ResponseBudget | None
) -> Stored:
    for name in sorted(wanted.attribute_names):
        collection.index.attributes.columns_of(name)  # A misspelt name is an error.
    texts: dict[str, str] = {}
    urls: dict[str, str] = {}
    for start in range(0, len(hits), _BATCH):
        hashes = {hit.product_id: hit.image_hash for hit in hits[start : start + _BATCH]}
        for key, text, source in await collection.details(hashes, wanted.image_urls):
            if wanted.attribute_names:
                texts[key] = _chosen(text, wanted.attribute_names)
            elif wanted.all_attributes:
                texts[key] = text
            if url := _URL.match(source):
                urls[key] = _SESSION.sub("", public_url(url[0]))
            if budget:
                budget.spend_on(texts.get(key, "") + urls.get(key, ""))
    return Stored({key: json.loads(text) for key, text in texts.items()}, urls)


def _chosen(attributes_json: str, names: frozenset[str]) -> str:
    return to_json({k: value for k, value in json.loads(attributes_json).items() if k in names})
