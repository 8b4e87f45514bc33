import pytest
import torch
from tests.training.blobs import blobs

from lookalike.feeds import Photo
from lookalike_training.clusters.counting import pick_count
from lookalike_training.clusters.description import describe
from lookalike_training.clusters.head import clustering_head, count_for
from lookalike_training.clusters.repair import repaired
from lookalike_training.evaluation.metrics import accuracy
from lookalike_training.recipes import CLUSTERING_HEAD
from lookalike_training.run import Run


def test_sound_centroids_are_left_alone():
    points, _, centres = blobs(5)
    mended, moved = repaired(points, centres)
    assert moved == 0
    assert torch.equal(mended, centres)


@pytest.mark.parametrize("fault", ["empty", "identical", "nearly identical"])
def test_a_wasted_centroid_goes_to_the_group_without_one(fault):
    points, labels, centres = blobs(5)
    centres[3] = centres[0] + {"empty": 1000, "identical": 0, "nearly identical": 0.01}[fault]
    mended, moved = repaired(points, centres)
    assert moved == 1
    assert accuracy(labels, torch.cdist(points, mended).argmin(1)) == 1


def test_points_that_cannot_be_split_end_the_repair():
    assert repaired(torch.zeros(6, 2), torch.tensor([[0.0, 0], [5, 5], [9, 9]]))[1] == 0


def test_auto_finds_the_groups_and_not_the_two_halves_that_hold_them():
    points, labels, _ = blobs(8)
    points[labels < 4] += 10
    run = Run()
    assert count_for(points, "auto", run) == 8
    evidence = run.evidence["cluster_count"]
    assert len(evidence["counts"]) == len(evidence["inertia"]) == len(evidence["silhouette"])


def test_the_head_follows_its_guide_and_leaves_the_vectors_alone():
    kinds, labels, _ = blobs(3)
    vectors = torch.cat([kinds, 3 * blobs(2, each=60)[0]], 1)  # a louder split in two
    before = vectors.clone()
    head = clustering_head(vectors, 3, CLUSTERING_HEAD, Run(), guide=kinds)
    assert accuracy(labels, head(vectors).argmax(1)) == 1
    assert torch.equal(vectors, before)


def test_clusters_are_described_by_typical_products_and_telling_attributes():
    kinds = ["hat", "hat", "hat", "bag", "bag", "bag"]
    photos = [
        Photo(
            f"p{n}", "", {"kind": kind, "shop": "ours", "title": f"t{n}", "size": (40.0 + n // 3,)}
        )
        for n, kind in enumerate(kinds)
    ]
    vectors = torch.tensor([[0.0], [1], [5], [20], [26], [23]])
    hats, bags = describe(photos, vectors, torch.eye(2).repeat_interleave(3, 0))
    assert (hats.size, hats.centroid, hats.typical_products) == (3, [2], ["p1", "p0", "p2"])
    assert [(t.attribute, t.value, t.share, t.catalog_share) for t in bags.traits] == [
        ("kind", "bag", 1, 0.5),
        ("size", "41", 1, 0.5),
    ]


def test_a_large_catalog_is_not_split_in_three_however_well_that_scores():
    silhouettes = {2: 0.4, 3: 0.6, 5: 0.4, 9: 0.49, 16: 0.5, 20: 0.5, 30: 0.4}
    assert (pick_count(silhouettes, 5000), pick_count(silhouettes, 100)) == (12, 3)
