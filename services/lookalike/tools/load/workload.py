"""The ids, photos and filters that requests are made of, gathered before the run."""

import itertools
import math
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lookalike.client import Client, filters
from lookalike.errors import ImageError, InvalidInputError, NotFoundError
from lookalike.tools.load.dummy_products import GROUP
from lookalike.tools.load.plan import Plan, Scenario
from lookalike.v1.search_pb2 import Filter

_MOST_PHOTOS, _MOST_PHOTO_BYTES = 200, 128 * 2**20  # Every process holds them all.
_DRAWN_PHOTOS = 48
_USUAL_SHARE = 0.1  # A filter that we choose should keep about this share of the catalog.


@dataclass(frozen=True)
class Workload:
    description: str
    ids: list[str] = field(default_factory=list)
    photos: list[bytes] = field(default_factory=list)
    filters: list[Filter] = field(default_factory=list)


def gather_workload(client: Client, plan: Plan) -> Workload:
    if plan.kind.sends_photos:
        photos, origin = _photos(client, plan.photos)
        size = sum(map(len, photos)) / len(photos) / 1000
        return Workload(f"{len(photos)} {origin}, {size:,.1f} kB on average", photos=photos)
    ids = _ids(client, plan.ids)
    description = f"{len(ids):,} ids"
    if plan.where:
        tests = [filters.all_of(*plan.where)]
        description += f", where {' and '.join(plan.where)}"
    elif plan.kind is Scenario.FILTERED:
        tests, subject = _usual_filters(client, ids)
        description += f", filtered by {subject}"
    else:
        tests = []
    return Workload(description, ids, filters=tests)


def _ids(client: Client, wanted: int) -> list[str]:
    """Products that have only junk images are left out, since a query by one is refused."""
    info = client.info()
    if info.products <= 2 * wanted:
        found = {p.id for p in client.products() if not all(image.junk for image in p.images)}
    else:  # The start of a listing would be one corner of the catalog.
        found, before, seeds = set(), -1, itertools.count(random.getrandbits(32))
        while before < len(found) < wanted:
            before, sample = len(found), client.sample(info.limits.depth, seed=next(seeds))
            found.update(product.product_id for product in sample.products)
    ids = [key for key in found if not key.startswith(GROUP)]
    if not ids:
        raise InvalidInputError(f"the catalog at {client.target} is empty; ingest products first")
    return random.sample(ids, min(wanted, len(ids)))


def _usual_filters(client: Client, ids: list[str]) -> tuple[list[Filter], str]:
    """A test for each value of the attribute that comes nearest to keeping the usual share."""
    info = client.info()
    products = client.batch_get(ids[: info.limits.batch_size]).products
    values: dict[str, Counter[str | bool]] = defaultdict(Counter)
    for product in products:
        for name, value in product.attributes.items():
            if isinstance(value, str | bool):
                values[name][value] += 1
    shares = {
        name: sum(count**2 for count in counts.values()) / counts.total() / len(products)
        for name, counts in sorted(values.items())
        if len(counts) < counts.total()
    }
    if not shares:
        return [filters.in_clusters(product.cluster) for product in products], "cluster"
    name = min(shares, key=lambda name: abs(math.log(shares[name] / _USUAL_SHARE)))
    tests = [filters.equals(name, value) for value in values[name].elements()]
    return tests, f"{name}, which keeps about {shares[name]:.0%}"


def _photos(client: Client, place: Path | None) -> tuple[list[bytes], str]:
    if place:
        if not (photos := _bounded(_files(place))):
            raise InvalidInputError(f"--photos: there is no image at {place}")
        return photos, f"photos from {place}"
    if photos := _bounded(_stored(client)):
        return photos, "of the catalog's photos"
    from lookalike.tools.sample import draw_catalog

    with tempfile.TemporaryDirectory() as folder:
        return _bounded(_files(draw_catalog(Path(folder), _DRAWN_PHOTOS).parent)), "drawn photos"


def _files(place: Path) -> Iterator[bytes]:
    from lookalike.images.formats import require_image
    from lookalike.limits import DEFAULT_LIMITS

    paths = sorted(place.rglob("*")) if place.is_dir() else [place]
    random.Random(0).shuffle(paths)
    for path in filter(Path.is_file, paths):
        with suppress(ImageError, OSError):
            DEFAULT_LIMITS.require_bytes(path.stat().st_size)
            require_image(data := path.read_bytes())
            yield data


def _stored(client: Client) -> Iterator[bytes]:
    try:
        size = min(_MOST_PHOTOS, client.info().limits.depth)
    except InvalidInputError:  # An embedding service has no catalog.
        return
    for image_hash in dict.fromkeys(item.image_hash for item in client.sample(size).products):
        with suppress(NotFoundError):  # it came as a vector
            yield client.image(image_hash).data


def _bounded(photos: Iterable[bytes]) -> list[bytes]:
    kept, size = [], 0
    for photo in photos:
        kept.append(photo)
        size += len(photo)
        if len(kept) == _MOST_PHOTOS or size > _MOST_PHOTO_BYTES:
            break
    return kept
