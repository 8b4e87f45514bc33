"""Builders of request messages from Python arguments. Each function is a method of both clients."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lookalike.client.filters import all_of, as_filter
from lookalike.errors import InvalidInputError
from lookalike.records.junk import RULED_REASONS
from lookalike.v1 import catalog_pb2, clustering_pb2, embedding_pb2, model_pb2, search_pb2
from lookalike.v1.common_pb2 import Box, Vector

Crop = tuple[int, int, int, int]  # left, top, width, height, in pixels of the upright image
Test = search_pb2.Filter | str
_PIECE_BYTES = 2**19
_IS_TEST = re.compile(r"[=<>]|\b(same|within|cheaper)\(")  # and not an attribute's name


def recommend(
    product_id: str | None = None,
    *,
    like: Sequence[str] = (),
    unlike: Sequence[str] = (),
    image: bytes | None = None,
    crop: Crop | None = None,
    vector: Iterable[float] | None = None,
    model_id: str = "",
    where: Test | Sequence[Test] = (),
    fallback: Test | Sequence[Test] = (),
    same_cluster: bool = False,
    exclude: Sequence[str] = (),
    exclude_variants: bool = False,
    all_variants: bool = False,
    include_own_group: bool = False,
    boost: Mapping[str, float] | Iterable[tuple[Test, float]] = (),
    pins: Mapping[str, int] | Iterable[str | tuple[str, int]] = (),
    caps: Mapping[str, int] | None = None,
    hide_duplicates: bool = False,
    duplicate_distance: float | None = None,
    diversity: float = 0.0,
    min_score: float = 0.0,
    max_distance: float | None = None,
    return_attributes: bool = False,
    attributes: Sequence[str] = (),
    image_urls: bool = False,
    exact: bool = False,
    page_size: int = 10,
    page_token: str = "",
) -> search_pb2.RecommendRequest:
    """Look-alikes of a product, of several (`like`, `unlike`), of an image or of a vector.

    A vector needs its `model_id`. `where` and `fallback` are each a filter, or several that must
    all match. `boost` gives a weight to each filter or name of a number. `pins` are ids, which fill
    from the top, or ids with their positions. `caps` gives the most results for each value of an
    attribute. `attributes` and `image_urls` say what results carry. The other arguments are the
    fields of `RecommendRequest`.
    """
    positives = [*([] if product_id is None else [product_id]), *_ids(like)]
    if [bool(positives), image is not None, vector is not None].count(True) != 1:
        raise InvalidInputError("a query is by products, by an image or by a vector: give one")
    if unlike and not positives:
        raise InvalidInputError("products to look unlike need a product to look like")
    request = search_pb2.RecommendRequest(
        crop=None if crop is None else _box(crop),
        scope=search_pb2.SCOPE_CLUSTER if same_cluster else search_pb2.SCOPE_UNSPECIFIED,
        exclude_ids=_ids(exclude),
        exclude_variants=exclude_variants,
        all_variants=all_variants,
        include_own_group=include_own_group,
        hide_duplicates=hide_duplicates,
        duplicate_distance=duplicate_distance,
        diversity=diversity,
        max_distance=max_distance,
        min_score=min_score,
        return_attributes=return_attributes,
        return_image_urls=image_urls,
        exact=exact,
        page_size=page_size,
        page_token=page_token,
    )
    if image is not None:
        request.image = image
    elif vector is not None:
        request.vector.CopyFrom(Vector(values=vector, model_id=model_id))
    elif len(positives) == 1 and not unlike:
        request.product_id = positives[0]
    else:
        request.examples.positive_ids.extend(positives)
        request.examples.negative_ids.extend(_ids(unlike))
    for tests, field in ((where, "filter"), (fallback, "fallback_filter")):
        if isinstance(tests, search_pb2.Filter | str):
            getattr(request, field).CopyFrom(as_filter(tests))
        elif tests:
            getattr(request, field).CopyFrom(all_of(*tests))
    if attributes:
        request.attribute_names.extend(_ids(attributes))
    for by, weight in _items(boost):
        if isinstance(by, str) and not _IS_TEST.search(by):
            request.boosts.add(attribute=by, weight=weight)
        else:
            request.boosts.add(filter=as_filter(by), weight=weight)
    for pin in _items(pins):
        key, position = (pin, 0) if isinstance(pin, str) else pin
        request.pins.add(product_id=key, position=position)
    for attribute, limit in (caps or {}).items():
        request.caps.add(attribute=attribute, limit=limit)
    return request


def batch_recommend(
    queries: Iterable[search_pb2.RecommendRequest],
) -> search_pb2.BatchRecommendRequest:
    """Several queries, each made with `lookalike.client.requests.recommend` or by hand."""
    return search_pb2.BatchRecommendRequest(requests=queries)


def sample(size: int = 100, *, seed: int = 0) -> search_pb2.SampleProductsRequest:
    """Products picked at random, each with its first image's vector."""
    return search_pb2.SampleProductsRequest(size=size, seed=seed)


def info() -> search_pb2.GetInfoRequest:
    """The active model, the catalog's size and attributes, and the server's limits."""
    return search_pb2.GetInfoRequest()


def upsert(
    products: Iterable[catalog_pb2.Product],
    *,
    wait: bool = True,
    merge: bool = False,
    allow_missing: bool = False,
    replace_group: bool = False,
) -> catalog_pb2.UpsertProductsRequest:
    """Write one batch of products. Each has a result of its own, which may be an error."""
    return catalog_pb2.UpsertProductsRequest(
        products=products,
        wait=wait,
        merge=merge,
        allow_missing=allow_missing,
        replace_group=replace_group,
    )


def get(product_id: str) -> catalog_pb2.GetProductRequest:
    """One product; raises `NotFoundError` if there is none."""
    return catalog_pb2.GetProductRequest(product_id=product_id)


def batch_get(product_ids: Iterable[str]) -> catalog_pb2.BatchGetProductsRequest:
    """Those of one batch of products that exist."""
    return catalog_pb2.BatchGetProductsRequest(product_ids=_ids(product_ids))


def list_products(page_size: int = 100, page_token: str = "") -> catalog_pb2.ListProductsRequest:
    """One page of the catalog, in order of id."""
    return catalog_pb2.ListProductsRequest(page_size=page_size, page_token=page_token)


def delete(product_ids: Iterable[str], *, wait: bool = True) -> catalog_pb2.DeleteProductsRequest:
    """Remove one batch of products."""
    return catalog_pb2.DeleteProductsRequest(product_ids=_ids(product_ids), wait=wait)


def image(image_hash: str, *, thumbnail_size: int = 0) -> catalog_pb2.GetImageRequest:
    """A stored image as it was sent, or as a JPEG of at most `thumbnail_size` pixels a side."""
    return catalog_pb2.GetImageRequest(hash=image_hash, thumbnail_size=thumbnail_size)


def list_junk(
    page_size: int = 100, page_token: str = "", *, kept: bool = False
) -> catalog_pb2.ListJunkRequest:
    """One page of the images that are set aside or, with `kept`, that a ruling keeps."""
    return catalog_pb2.ListJunkRequest(page_size=page_size, page_token=page_token, kept=kept)


def junk_summary() -> catalog_pb2.GetJunkSummaryRequest:
    """How many images are set aside for each reason, and how many products have no other."""
    return catalog_pb2.GetJunkSummaryRequest()


def overrule_junk(
    subjects: Iterable[str], *, keep: bool | None, wait: bool = True
) -> catalog_pb2.OverruleJunkRequest:
    """Keep images (True), set them aside (False), or leave that to the server again (None).

    Each subject is an image's hash, or one of `swatch`, `chart`, `placeholder` and `shared`.
    """
    ruling = {True: "KEEP", False: "SET_ASIDE", None: "AUTOMATIC"}[keep]
    request = catalog_pb2.OverruleJunkRequest(wait=wait)
    request.ruling = catalog_pb2.JunkRuling.Value(f"JUNK_RULING_{ruling}")
    for subject in _ids(subjects):
        if subject in RULED_REASONS:
            request.reasons.append(catalog_pb2.JunkReason.Value(f"JUNK_REASON_{subject.upper()}"))
        else:
            request.hashes.append(subject)
    return request


def embed(
    images: Iterable[bytes],
    *,
    crops: Mapping[int, Crop] | None = None,
    model_id: str = "",
    inspect: bool = False,
) -> embedding_pb2.EmbedRequest:
    """Vectors for one batch of images; `crops` is keyed by position in the batch.

    With `inspect`, each result also says whether its image is a photo, or which kind of junk.
    """
    boxes = {position: _box(crop) for position, crop in (crops or {}).items()}
    return embedding_pb2.EmbedRequest(
        images=images, crops=boxes, model_id=model_id, inspect=inspect
    )


def assign(
    vectors: Iterable[Iterable[float]], model_id: str, *, soft: bool = False
) -> clustering_pb2.AssignRequest:
    """The cluster of each vector, and with `soft` the probability of every cluster."""
    return clustering_pb2.AssignRequest(
        vectors=[Vector(values=values, model_id=model_id) for values in vectors], soft=soft
    )


def clusters(model_id: str = "") -> clustering_pb2.ListClustersRequest:
    """Every cluster's size, centroid, typical products and traits."""
    return clustering_pb2.ListClustersRequest(model_id=model_id)


def models() -> model_pb2.ListModelsRequest:
    """The published models, which of them is active, and how the latest rollout stands."""
    return model_pb2.ListModelsRequest()


def publish_model(files: Iterable[Path]) -> Iterator[model_pb2.PublishModelRequest]:
    """Send the files of a model folder, so that it can be activated."""
    for path in files:
        with path.open("rb") as file:
            for _ in range(0, max(path.stat().st_size, 1), _PIECE_BYTES):  # It may be empty.
                data = file.read(_PIECE_BYTES)
                yield model_pb2.PublishModelRequest(file_name=path.name, data=data)


def activate_model(
    model_id: str, *, force: bool = False, queries: Iterable[tuple[str, bytes]] = ()
) -> model_pb2.ActivateModelRequest:
    """Start moving the catalog to a published model; `models` shows how far it is.

    Each of `queries` is a product's id and a photo that should find it. The model is refused if it
    does so much less often than the active one.
    """
    photos = [model_pb2.QueryPhoto(product_id=key, image=image) for key, image in queries]
    return model_pb2.ActivateModelRequest(model_id=model_id, force=force, queries=photos)


def _ids(ids: Iterable[str]) -> Iterable[str]:
    # A lone string would otherwise be taken for the ids of its characters.
    return [ids] if isinstance(ids, str) else ids


def _items(given: Iterable[Any]) -> Iterable[Any]:
    return given.items() if isinstance(given, Mapping) else _ids(given)


def _box(crop: Crop) -> Box:
    left, top, width, height = crop
    return Box(left=left, top=top, width=width, height=height)
