"""A `RecommendRequest`, checked against the limits and turned into a `Query`."""

import math

from lookalike.collection.collection import Collection
from lookalike.errors import InvalidInputError
from lookalike.images import EncodedImage
from lookalike.limits import Limits, require_at_most
from lookalike.model.manifest import Manifest
from lookalike.search.query import Boost, Cap, Details, Examples, Pin, Query, Rules, Subject
from lookalike.transport.conversions import box_from
from lookalike.transport.search_filters import FilterReader
from lookalike.v1 import search_pb2 as pb

DEFAULT_PAGE_SIZE = 10
_NO_RULE, _DEFAULTS = {"product_id", "page_size", "page_token"}, Rules()
_SCOPES = frozenset(pb.Scope.values())


def wants_details(request: pb.RecommendRequest) -> bool:
    return bool(request.return_attributes or request.return_image_urls or request.attribute_names)


def query_from(request: pb.RecommendRequest, collection: Collection) -> Query:
    limits, duplicate_distance = collection.limits, collection.centroids.duplicate_distance
    require_at_most(request.page_size, limits.max_depth, "results asked for")
    if all(field.name in _NO_RULE for field, _ in request.ListFields()):
        # Reading every field of a plain query would take a tenth of its time.
        subject, size = _subject(request, collection.manifest, limits), request.page_size
        return Query(subject, _DEFAULTS, size or DEFAULT_PAGE_SIZE, request.page_token)
    require_at_most(len(request.exclude_ids), limits.max_depth, "excluded ids")
    for name in ("diversity", "min_score"):
        if not 0 <= (value := getattr(request, name)) <= 1:
            raise InvalidInputError(f"{name} is {value:g}, and must be from 0 to 1")
    if request.scope not in _SCOPES:
        raise InvalidInputError(f"this server knows no scope {request.scope}")
    for name in ("max_distance", "duplicate_distance"):
        if not getattr(request, name) >= 0:
            raise InvalidInputError(f"{name} is {getattr(request, name):g}, and must be 0 or more")
    if request.HasField("duplicate_distance"):
        if not request.hide_duplicates:
            raise InvalidInputError("duplicate_distance needs hide_duplicates")
        duplicate_distance = request.duplicate_distance
    filters, has_fallback = FilterReader(limits), request.HasField("fallback_filter")
    rules = Rules(
        filter=filters.read(request.filter) if request.HasField("filter") else None,
        same_cluster=request.scope == pb.SCOPE_CLUSTER,
        exclude_ids=tuple(request.exclude_ids),
        all_variants=request.all_variants,
        include_own_group=request.include_own_group,
        duplicate_distance=duplicate_distance if request.hide_duplicates else None,
        diversity=request.diversity,
        max_distance=request.max_distance if request.HasField("max_distance") else math.inf,
        exact=request.exact,
        fallback=filters.read(request.fallback_filter) if has_fallback else None,
        exclude_variants=request.exclude_variants,
        min_score=request.min_score,
    )
    if request.boosts or request.pins or request.caps:
        rules = _with_merchandising(rules, request, filters, limits)
    return Query(
        _subject(request, collection.manifest, limits),
        rules,
        request.page_size or DEFAULT_PAGE_SIZE,
        request.page_token,
        _details(request, limits) if wants_details(request) else None,
    )


def _subject(request: pb.RecommendRequest, manifest: Manifest, limits: Limits) -> Subject:
    kind = request.WhichOneof("query")
    crop = box_from(request.crop) if request.HasField("crop") else None
    if crop and kind != "image":
        raise InvalidInputError("a crop needs an image")
    match kind:
        case "product_id":
            return Examples((request.product_id,))
        case "examples":
            positive, negative = request.examples.positive_ids, request.examples.negative_ids
            require_at_most(
                len(positive) + len(negative), limits.max_batch_size, "example products"
            )
            if not positive:
                raise InvalidInputError("the examples need at least one positive id")
            return Examples(tuple(positive), tuple(negative))
        case "image":
            photo = EncodedImage(request.image, crop)
            limits.images.require_bytes(len(photo.data))
            return photo
        case "vector":
            return manifest.checked_vector(request.vector.values, request.vector.model_id)
    raise InvalidInputError("the request needs one of product_id, examples, image and vector")


def _with_merchandising(
    rules: Rules, request: pb.RecommendRequest, filters: FilterReader, limits: Limits
) -> Rules:
    for name in ("boosts", "pins", "caps"):
        require_at_most(len(getattr(request, name)), limits.max_filter_terms, name)
    pins = tuple(Pin(pin.product_id, pin.position) for pin in request.pins)
    positions = [pin.position for pin in pins if pin.position]
    require_at_most(max(positions, default=0), limits.max_depth, "results up to a pin's position")
    if len(set(positions)) < len(positions):
        raise InvalidInputError("two pins have the same position")
    if not all(cap.limit for cap in request.caps):
        raise InvalidInputError("a cap's limit must be 1 or more")
    caps = tuple(Cap(cap.attribute, min(cap.limit, 2**31 - 1)) for cap in request.caps)
    boosts = tuple(_boost(boost, filters) for boost in request.boosts)
    return rules._replace(boosts=boosts, pins=pins, caps=caps)


def _boost(message: pb.Boost, filters: FilterReader) -> Boost:
    if not 0 < abs(message.weight) <= 1:
        raise InvalidInputError(
            f"a boost's weight is {message.weight:g}, and must be from -1 to 1, but not 0"
        )
    if not (kind := message.WhichOneof("by")):
        raise InvalidInputError("a boost needs a filter or an attribute")
    by = filters.read(message.filter) if kind == "filter" else message.attribute
    return Boost(by, message.weight)


def _details(request: pb.RecommendRequest, limits: Limits) -> Details:
    require_at_most(len(request.attribute_names), limits.max_attribute_names, "attribute names")
    names = frozenset(request.attribute_names)
    return Details(request.return_attributes, names, request.return_image_urls)
