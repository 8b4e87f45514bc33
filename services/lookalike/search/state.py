"""One search in progress: where it looks, what it leaves out, and what it has taken so far."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from lookalike.index.columns import Rows, key_of, key_of_group
from lookalike.index.filters import Filter, InClusters
from lookalike.index.hash_table import ABSENT
from lookalike.index.index import Constraints, Index
from lookalike.index.kernels.distances import l1
from lookalike.index.products import Hit
from lookalike.records.vectors import Floats
from lookalike.search import relative
from lookalike.search.query import Examples, Rules
from lookalike.search.subject import locate


class Found(NamedTuple):
    """Results in order: the nearest image of each, and its distance."""

    images: Rows
    distances: Floats

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


class Search:
    """It lives under the index's lock. With `inline`, a slow step raises `TooSlowError`."""

    def __init__(
        self,
        index: Index,
        subject: Examples | Floats,
        rules: Rules,
        cluster: int | None = None,
        inline: bool = False,
    ) -> None:
        self.index, self.rules, self.inline = index, rules, inline
        self.origin = origin = locate(index, subject, inline)
        self.scale = index.score_scale(inline=inline)
        self.max_distance = rules.max_distance
        if rules.min_score:
            self.max_distance = min(rules.max_distance, self.scale.max_distance(rules.min_score))
        self.scope: Filter | None = None
        if rules.same_cluster:
            shown = list(filter(index.products.has_photo, origin.viewed))
            own = index.attributes.clusters.values[shown] if cluster is None else [cluster]
            self.scope = InClusters(tuple(sorted(set(map(int, own)))))
        products = index.products
        self.excluded = set(map(products.by_id.keys.values.item, origin.named))  # groups' keys too
        if not rules.include_own_group:
            self.excluded.update(map(products.group_keys.values.item, origin.own))
        for key in rules.exclude_ids:
            self.excluded.update((key_of(key), key_of_group(key)))
            if rules.exclude_variants and (row := products.find(key)) != ABSENT:
                self.excluded.add(products.group_keys.values.item(row))
        self._taken: list[Rows] = []  # images
        self._unexcluded: list[Rows] = []  # those of them that `excluded` does not have yet
        self._shown_rows: list[int] = []  # those whose images have not been looked up yet

    def resolve(self, test: Filter) -> Filter:
        return relative.resolve(test, self.index.attributes, self.origin.viewed)

    def resume(self, shown: Sequence[int], shown_groups: Sequence[int]) -> None:
        """Go on after earlier pages, which showed the products and groups with these keys."""
        self._shown_rows = self.index.products.rows_with(shown)
        self.excluded.update(shown, shown_groups)
        self._exclude(self._shown_rows)

    def take(self, images: Rows, distances: Floats) -> Found:
        """Make these results, which later ones must respect."""
        self._taken.append(images)
        self._unexcluded.append(images)
        return Found(images, distances)

    def hits(self, found: Found) -> list[Hit]:
        return self.index.hits(*found, self.scale.scores(found.distances))

    def taken_images(self) -> Rows:
        if self._shown_rows:
            rows = filter(self.index.products.has_photo, self._shown_rows)
            images = [self.nearest_image(row)[1] for row in rows]
            self._taken.append(np.array(images, np.int32))
            self._shown_rows = []
        return np.concatenate(self._taken) if self._taken else np.empty(0, np.int32)

    def nearest_image(self, row: int) -> tuple[float, int]:
        """The distance to one product, and the image that has it."""
        images = self.index.products.images_of(row)
        distances = [l1(vector, self.origin.vector) for vector in self.index.vectors_at(images)]
        return min(zip(map(float, distances), images.tolist(), strict=True))

    def nearest(
        self, test: Filter | None, count: int, *, with_variants: bool = False
    ) -> tuple[Rows, Floats]:
        """The nearest products that pass a resolved test, and are neither excluded nor taken."""
        while self._unexcluded:
            self._exclude(self.index.products.image_rows.values[self._unexcluded.pop()].tolist())
        allowed = Constraints(
            self.index.filters.evaluate(test, inline=self.inline),
            np.array(list(self.excluded), np.int64),
            not self.rules.all_variants,
            self.max_distance,
            self.rules.exact,
            self.inline,
            with_variants,
        )
        return self.index.nearest(self.origin.vector, count, allowed)

    def _exclude(self, rows: Iterable[int]) -> None:
        products = self.index.products
        keys = products.by_id.keys if self.rules.all_variants else products.group_keys
        self.excluded.update(map(keys.values.item, rows))
