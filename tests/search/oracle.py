"""What a query should give, by brute force over a dictionary of products."""

import itertools
import operator
from collections import Counter
from typing import NamedTuple

import numpy as np

from lookalike.index import calibration
from lookalike.index import filters as f
from lookalike.index.columns import key_of
from lookalike.index.kernels.scores import lifted
from lookalike.search import reranking
from lookalike.search.query import Examples

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Listing(NamedTuple):
    vectors: list
    group: str
    attributes: dict
    junk: frozenset = frozenset()  # those of the vectors that are set aside

    @property
    def photos(self):
        """The other vectors, by position."""
        return {n: vector for n, vector in enumerate(self.vectors) if vector not in self.junk}

    @property
    def main(self):
        return self.vectors[min(self.photos, default=0)]


class Result(NamedTuple):
    product_id: str
    distance: float
    image_index: int
    is_pinned: bool = False
    is_fallback: bool = False


def cluster_of(vector):
    return int(vector[0] >= 2)


def l1(a, b):
    return float(np.float32(np.abs(np.subtract(a, b, dtype=np.float64)).sum()))


def plain(value):
    """A text becomes the parts of its path, without case and underscores."""
    if not isinstance(value, str):
        return value
    return tuple(part.strip() for part in value.lower().replace("_", " ").split(">"))


def values_of(listing, name):
    if name == "group_id":
        return {plain(listing.group)} if listing.group else set()
    value = listing.attributes.get(name, [])
    return set(map(plain, value if isinstance(value, list) else [value]))


def is_within(value, wanted):
    return value[: len(wanted)] == wanted if isinstance(value, tuple) else value == wanted


def passes(test, listing, viewed):
    values = values_of(listing, name := getattr(test, "attribute", None))
    own = set().union(*(values_of(each, name) for each in viewed))
    match test:
        case None:
            return True
        case f.OneOf(_, wanted):
            return any(is_within(value, plain(one)) for value in values for one in wanted)
        case f.Compare(_, ((sign, bound),)):
            return any(COMPARISONS[sign](value, bound) for value in values)
        case f.Where(_, sign, day):
            return any(COMPARISONS.get(sign, operator.eq)(text[:10], day) for (text,) in values)
        case f.Same(_, depth):
            own = {value[:depth] if depth else value for value in own}
            return any(is_within(v, one) for v in values for one in own) if own else not values
        case f.Band(_, (("<", 0),)):
            return bool(own) and any(value < min(own) for value in values)
        case f.Band(_, ((">=", low), ("<=", high))):
            ends = own and (min(own) * (100 + low), max(own) * (100 + high))
            return bool(own) and any(ends[0] <= 100 * value <= ends[1] for value in values)
        case f.InClusters(numbers):
            return cluster_of(listing.main) in numbers
        case f.Not(part):
            return not passes(part, listing, viewed)
    combine = all if isinstance(test, f.AllOf) else any
    return combine(passes(part, listing, viewed) for part in test.filters)


def named_by(products, key):
    """A product, or else the variants of a group."""
    variants = [each for each in products if products[each].group == key]
    return [key] if key in products else sorted(variants, key=key_of)


def main_photos(products, key):
    listings = [products[each] for each in named_by(products, key)]
    return list(dict.fromkeys(each.main for each in listings if each.photos))


class Oracle:
    """Scores come from the index's `scale`, which has tests of its own."""

    def __init__(self, products, subject, rules, scale):
        self.products, self.rules, self.scale = products, rules, scale
        self.query, self.viewed, self.own, named = subject, [], [], ()
        if isinstance(subject, Examples):
            named = subject.positive + subject.negative
            self.query = np.mean(self._vectors(subject.positive), axis=0)
            if away := self._vectors(subject.negative):
                self.query = self.query + (self.query - np.mean(away, axis=0)) / 2
            self.own = [products[each] for key in named for each in named_by(products, key)]
            self.viewed = [products[e] for key in subject.positive for e in named_by(products, key)]
        self.clusters = {cluster_of(self.query)}
        if len(named) == 1:
            self.clusters = {cluster_of(each.main) for each in self.viewed if each.photos}
        groups = {*rules.exclude_ids}
        if not rules.include_own_group:
            groups |= {each.group for each in self.own}
        if rules.exclude_variants:
            groups |= {products[key].group for key in rules.exclude_ids if key in products}
        self.barred = {*named, *rules.exclude_ids}
        self.barred |= {key for key in products if products[key].group in groups - {""}}

    def rest(self, shown=(), shown_groups=()):
        """All of the list that follows these products."""
        taken = [self._result(k) for k in shown if k in self.products and self.products[k].photos]
        used = {*shown, *(self._unit(key) for key in shown if key in self.products)}
        used |= set() if self.rules.all_variants else {("group", g) for g in shown_groups}
        pins = [(n, pin) for n, pin in self._pins() if self._is_new(pin.product_id, used)]
        taken += [pin for _, pin in pins]
        used |= {self._unit(pin.product_id) for _, pin in pins}
        organic = []
        for test in (self.rules.filter, *filter(None, [self.rules.fallback])):
            while best := self._best(test, taken, used):
                taken.append(best)
                used.add(self._unit(best.product_id))
                organic.append(best._replace(is_fallback=test is not self.rules.filter))
        results = []
        while pins or organic:
            is_due = pins and (pins[0][0] <= len(shown) + len(results) + 1 or not organic)
            results.append(pins.pop(0)[1] if is_due else organic.pop(0))
        return results

    def _vectors(self, keys):
        mains = (main_photos(self.products, key) for key in keys)
        return [np.array(each, np.float32).mean(axis=0) for each in mains if each]

    def _result(self, key):
        photos = self.products[key].photos.items()
        return Result(key, *min((l1(self.query, vector), n) for n, vector in photos))

    def _unit(self, key):
        group = self.products[key].group
        return ("group", group) if group and not self.rules.all_variants else key

    def _is_new(self, key, used):
        return key not in used and self._unit(key) not in used

    def _eligible(self, keys, test):
        """Nearest first."""
        results = [
            self._result(key)
            for key in keys
            if key not in self.barred
            and self.products[key].photos
            and passes(test, self.products[key], self.viewed)
            and (
                not self.rules.same_cluster or cluster_of(self.products[key].main) in self.clusters
            )
        ]
        return sorted(results, key=lambda each: (each.distance, key_of(each.product_id)))

    def _pins(self):
        pins, used = [], set()
        for key, position in self.rules.pins:
            keys = [each for each in named_by(self.products, key) if self._is_new(each, used)]
            for result in self._eligible(keys, self.rules.filter)[:1]:
                used.add(self._unit(result.product_id))
                pins.append((position, result._replace(is_pinned=True)))
        free = (n for n in itertools.count(1) if n not in [position for position, _ in pins])
        return sorted((position or next(free), pin) for position, pin in pins)

    def _best(self, test, taken, used):
        rules = self.rules

        def gaps(result, others):
            vector = self.products[result.product_id].vectors[result.image_index]
            return [l1(vector, other) for other in others]

        earlier = [self.products[each.product_id].vectors[each.image_index] for each in taken]
        compared = earlier + [vector for each in self.own for vector in each.photos.values()]
        left = [
            each
            for each in self._eligible([k for k in self.products if self._is_new(k, used)], test)
            if each.distance <= rules.max_distance
            and self.scale.scores(np.float32([each.distance]))[0] >= np.float32(rules.min_score)
            and not self._is_capped(each, taken)
            and (
                rules.duplicate_distance is None
                or all(gap > rules.duplicate_distance for gap in gaps(each, compared))
            )
        ]
        window, units = [], set()
        for each in left:
            units.add(self._unit(each.product_id))
            if len(units) <= reranking.WINDOW:
                window.append(each)
        return min(
            window,
            key=lambda each: (
                (1 - rules.diversity) * self._boosted(each)
                - rules.diversity * min(gaps(each, earlier), default=0)
            ),
            default=None,
        )

    def _is_capped(self, result, taken):
        for name, limit in self.rules.caps:
            counts = Counter(v for r in taken for v in values_of(self.products[r.product_id], name))
            if any(counts[v] >= limit for v in values_of(self.products[result.product_id], name)):
                return True
        return False

    def _boosted(self, result):
        listing, total = self.products[result.product_id], 0.0
        for by, weight in self.rules.boosts:
            if not isinstance(by, str):
                total += weight * passes(by, listing, self.viewed)
            elif own := values_of(listing, by):
                sample = sorted(self.products, key=key_of)[: calibration._SAMPLE]
                usual = [value for key in sample for value in values_of(self.products[key], by)]
                total += weight * (np.mean(np.less(usual, max(own))) if usual else 1)
        lift = np.array([0.2 * min(max(total, -1), 1)])
        return lifted(np.float32([result.distance]), lift, *self.scale.knots)[0]
