"""A small FIDC network on top of finished vectors, so that they do not pay for the clusters."""

from typing import Literal

from torch import Tensor, nn

from lookalike_training.clusters.counting import choose_count, kmeans
from lookalike_training.compute import Rescale, in_batches
from lookalike_training.fidc.joint import refine
from lookalike_training.fidc.pretraining import pretrain
from lookalike_training.recipes import CLUSTERING_HEAD, Fidc
from lookalike_training.run import Run

KMEANS_STARTS = 20


def clustering_head(
    vectors: Tensor,
    count: int | Literal["auto"],
    settings: Fidc,
    run: Run,
    guide: Tensor | None = None,
) -> nn.Module:
    """A network from vectors to cluster probabilities. Neighbours in `guide` are kept together."""
    standardise = _standardisation(vectors)
    inputs = standardise(vectors)
    network = pretrain(inputs, settings, run, guide)
    codes = in_batches(network.encoder, inputs)
    suggested = choose_count(codes, run)  # its curves are worth recording beside a given count too
    start = kmeans(codes, suggested if count == "auto" else count, KMEANS_STARTS, run)
    return nn.Sequential(
        standardise, network.encoder, refine(network, start, inputs, settings, run)
    )


def count_for(vectors: Tensor, count: int | Literal["auto"], run: Run) -> int:
    """How many clusters to make of vectors that will be clustered without a head."""
    if count != "auto":
        return count
    inputs = _standardisation(vectors)(vectors)
    network = pretrain(inputs, CLUSTERING_HEAD, Run(run.seed, run.device))
    return choose_count(in_batches(network.encoder, inputs), run)


def _standardisation(vectors: Tensor) -> Rescale:
    return Rescale(vectors.mean(0), (vectors - vectors.mean(0)).std())
