"""Describing finished clusters. This is the only use that training makes of attributes."""

from collections import Counter
from collections.abc import Iterable, Sequence

from torch import Tensor

from lookalike.feeds import Photo
from lookalike.feeds.cells import as_text
from lookalike.model.manifest import Cluster, Trait

_TYPICAL, _TRAITS = 8, 5
_LONGEST_VALUE = 80  # characters; a longer text is a description, not a category
_LEAST_EXCESS = 0.1


def describe(photos: Sequence[Photo], vectors: Tensor, probabilities: Tensor) -> list[Cluster]:
    labels = probabilities.argmax(1)
    catalog_shares = _shares(photos)
    clusters = []
    for number in range(probabilities.shape[1]):
        rows = (labels == number).nonzero()[:, 0]
        members = [photos[row] for row in rows.tolist()]
        centroid = vectors[rows if members else probabilities[:, number].topk(1).indices].mean(0)
        order = (vectors[rows] - centroid).abs().sum(1).argsort().tolist()
        typical = list(dict.fromkeys(members[place].product_id for place in order))
        traits = [
            Trait(attribute=key[0], value=key[1], share=share, catalog_share=catalog_shares[key])
            for key, share in _shares(members).items()
            if share - catalog_shares[key] >= _LEAST_EXCESS and share * len(typical) > 1.5
        ]
        traits.sort(key=lambda trait: (trait.catalog_share - trait.share, trait.attribute))
        clusters.append(
            Cluster(
                size=len(members),
                centroid=centroid.tolist(),
                typical_products=typical[:_TYPICAL],
                traits=traits[:_TRAITS],
            )
        )
    return clusters


def _shares(photos: Iterable[Photo]) -> dict[tuple[str, str], float]:
    """For each (attribute, value), the share of products that have it."""
    products = {photo.product_id: photo.attributes for photo in photos}
    counts = Counter(
        (name, text)
        for attributes in products.values()
        for name, value in attributes.items()
        for text in dict.fromkeys(map(as_text, value if isinstance(value, tuple) else [value]))
        if 0 < len(text) <= _LONGEST_VALUE
    )
    return {key: count / len(products) for key, count in counts.items()}
