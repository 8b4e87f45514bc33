"""Conversions between the messages about junk and plain values."""

from lookalike.catalog.junk_listing import JunkTotals, ListedImage
from lookalike.collection.inputs import require_hash
from lookalike.errors import InvalidInputError
from lookalike.limits import Limits, require_at_most
from lookalike.records.junk import RULED_REASONS, JunkReason, Rulings
from lookalike.v1 import catalog_pb2 as pb

REASONS: dict[str | None, pb.JunkReason.ValueType] = {
    reason: pb.JunkReason.Value(f"JUNK_REASON_{reason.name}") for reason in JunkReason
}
_RULINGS = {
    True: pb.JUNK_RULING_KEEP,
    False: pb.JUNK_RULING_SET_ASIDE,
    None: pb.JUNK_RULING_AUTOMATIC,
}


def rulings_from(request: pb.OverruleJunkRequest, limits: Limits) -> Rulings:
    size = len(request.hashes) + len(request.reasons)
    require_at_most(size, limits.max_batch_size, "hashes and reasons in the ruling")
    decisions = {number: is_kept for is_kept, number in _RULINGS.items()}
    if request.ruling not in decisions:
        raise InvalidInputError("a ruling is KEEP, SET_ASIDE or AUTOMATIC; give one")
    reasons = [reason for reason in RULED_REASONS if REASONS[reason] in request.reasons]
    if len(reasons) < len(set(request.reasons)):
        raise InvalidInputError(f"a ruling may name the reasons {', '.join(RULED_REASONS)}")
    for image_hash in request.hashes:
        require_hash(image_hash)
    return dict.fromkeys([*request.hashes, *reasons], decisions[request.ruling])


def image_message(image: ListedImage) -> pb.JunkImage:
    return pb.JunkImage(
        hash=image.hash,
        reason=REASONS.get(image.reason, pb.JUNK_REASON_UNSPECIFIED),
        source=image.source,
        products=image.products,
        product_ids=image.product_ids,
    )


def summary_message(totals: JunkTotals) -> pb.GetJunkSummaryResponse:
    reasons = [
        pb.JunkReasonSummary(
            reason=REASONS[reason],
            images=totals.images.get(reason, 0),
            kept=reason in totals.kept_reasons,
            ruling=_RULINGS[totals.rulings.get(reason)],
        )
        for reason in JunkReason
    ]
    return pb.GetJunkSummaryResponse(
        reasons=reasons,
        products_without_photo=totals.census.products_without_photo,
        uninspected_images=totals.uninspected,
    )
