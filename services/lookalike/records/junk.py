"""Junk: images that are not of their product, and the one rule that says which to set aside.

The store applies the rule as products come and go, and training applies it to a whole sample.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

SHARING_ARTICLES = 4  # Fewer may share a real photo, as the parts of an outfit do.
_TITLES = ("title", "name")
_FEWEST_GRAPHIC_PRODUCTS = 20


class PictureKind(StrEnum):
    """What a picture shows, judged by itself."""

    PHOTO = auto()
    SWATCH = auto()
    CHART = auto()
    PLACEHOLDER = auto()
    CLOSE_UP = auto()  # It may be a swatch or a photo, and its product's other images decide.


class JunkReason(StrEnum):
    """Why an image is set aside."""

    SWATCH = auto()
    CHART = auto()
    PLACEHOLDER = auto()
    SHARED = auto()
    RULING = auto()


_REASON_WORDS = {
    JunkReason.SWATCH: "like a swatch",
    JunkReason.CHART: "like a size chart",
    JunkReason.PLACEHOLDER: "like a placeholder",
    JunkReason.SHARED: "shared by unrelated products",
    JunkReason.RULING: "by your ruling",
}
RULED_REASONS = tuple(reason for reason in JunkReason if reason != JunkReason.RULING)
# The shop's decisions, by an image's hash or by one of `RULED_REASONS`. True keeps the images,
# False sets them aside, and None leaves it to the rule again.
Rulings = Mapping[str, bool | None]


class Findings(NamedTuple):
    """What is known of one image. The defaults are those of an ordinary photo."""

    kind: str | None = PictureKind.PHOTO  # None until it has been inspected
    is_shared: bool = False
    is_kept: bool | None = None  # the shop's ruling on this very image
    junk: str | None = None  # a `JunkReason`, if it is set aside
    is_spare: bool = False  # whether it is a close-up, and a product has a photo beside it

    @property
    def is_photo(self) -> bool:
        return self.kind in (PictureKind.PHOTO, None)

    @property
    def look(self) -> str | None:
        """The `JunkReason` that the picture itself gives, if any."""
        if self.kind == PictureKind.CLOSE_UP:
            return JunkReason.SWATCH if self.is_spare else None
        return None if self.is_photo else self.kind

    def judged(self, kept_reasons: set[JunkReason]) -> Findings:
        """The same, with `junk` worked out from the rest."""
        if self.is_kept is not None:
            return self._replace(junk=None if self.is_kept else JunkReason.RULING)
        reasons = [self.look, self.is_shared and JunkReason.SHARED]
        return self._replace(junk=next((r for r in reasons if r and r not in kept_reasons), None))


class Census(NamedTuple):
    """Counts of a catalog's products."""

    products: int = 0
    products_without_photo: int = 0  # All their images are set aside.
    swatch_products: int = 0  # They have no photo, but a swatch that is not shared.
    graphic_products: int = 0  # They have neither, but a chart or placeholder that is not shared.

    def plus(self, galleries: Iterable[list[Findings]], sign: int = 1) -> Census:
        """Count more products, each given by its images, or with a `sign` of -1 take them off."""
        products, without_photo, swatch, graphic = self
        for images in galleries:
            products += sign
            without_photo += sign * all(image.junk for image in images)
            if not any(not (image.look or image.junk) for image in images):
                own = {image.look for image in images if image.look and not image.is_shared}
                swatch += sign * (JunkReason.SWATCH in own)
                graphic += sign * (bool(own) and JunkReason.SWATCH not in own)
        return Census(products, without_photo, swatch, graphic)

    def kept_reasons(self, rulings: Rulings) -> set[JunkReason]:
        """The reasons that set nothing aside, by a ruling or since such pictures are the goods."""
        goods = set()
        if 4 * self.swatch_products > self.products:  # as in a shop of fabrics or tiles
            goods.add(JunkReason.SWATCH)
        if self.graphic_products >= max(_FEWEST_GRAPHIC_PRODUCTS, self.products / 2):  # or posters
            goods |= {JunkReason.CHART, JunkReason.PLACEHOLDER}
        return {r for r in RULED_REASONS if (r in goods if rulings.get(r) is None else rulings[r])}


def family_of(group_id: str, attributes: Mapping[str, object]) -> str:
    """All that `article_of` reads of a product besides its images."""
    title = "" if group_id else next(filter(None, map(attributes.get, _TITLES)), "")
    return f"\0{group_id}" if group_id else "".join(str(title).casefold().split()[:1])


def article_of(
    group_id: str, attributes: Mapping[str, object], images: Mapping[str, Findings]
) -> int:
    """A 64-bit key that related products have in common. `images` are the product's, by hash.

    Without a group, the variants of one article are told by having the same photos, and titles
    that begin with the same word.
    """
    photos = [key for key, image in images.items() if image.is_photo] or list(images)
    text = " ".join([family_of(group_id, attributes), *([] if group_id else sorted(photos))])
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def judge_catalog(
    products: Sequence[tuple[str, Mapping[str, object], Mapping[str, PictureKind]]],
    rulings: Rulings,
) -> dict[str, str]:
    """Why each junk image is set aside, by hash, as a store with these products would have it.

    A product is its group id, its attributes, and the kind of each of its images by hash.
    """
    articles, accompanied = defaultdict(set), set[str]()
    images: dict[str, Findings] = {}
    for group_id, attributes, kinds in products:
        images |= (own := {key: Findings(kind) for key, kind in kinds.items()})
        article = article_of(group_id, attributes, own)
        for key in own:
            articles[key].add(article)
        accompanied.update(own if PictureKind.PHOTO in kinds.values() else ())
    ruled = Census().kept_reasons(rulings)
    for key, image in images.items():
        is_shared = len(articles[key]) >= SHARING_ARTICLES
        is_spare = image.kind == PictureKind.CLOSE_UP and key in accompanied
        found = Findings(image.kind, is_shared, rulings.get(key), is_spare=is_spare)
        images[key] = found.judged(ruled)
    census = Census().plus([images[key] for key in kinds] for *_, kinds in products)
    kept = census.kept_reasons(rulings)
    return {key: junk for key, image in images.items() if (junk := image.judged(kept).junk)}


def describe_set_aside(counts: Mapping[str, int]) -> str:
    """A sentence for people, from the number of different images that have each reason."""
    parts = [f"{counts[why]:,} {words}" for why, words in _REASON_WORDS.items() if counts.get(why)]
    return f"Images set aside as junk: {', '.join(parts)}."
