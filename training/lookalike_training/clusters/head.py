"""A small FIDC network on top of finished vectors, so that they do not pay for the clusters."""

from typing import Literal

from torch import Tensor, nn

from lookalike_training.clusters.counting import choose_count, kmeans
from lookalike_training.compute import Rescale, in_batches
from lookalike_training.fidc.autoencoder import Autoencoder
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
    standardise, network, codes = _pretrained(vectors, settings, run, guide)
    suggested = choose_count(codes, run)  # its curves are worth recording beside a given count too
    start = kmeans(codes, suggested if count == "auto" else count, KMEANS_STARTS, run)
    assign = refine(network, start, standardise(vectors), settings, run)
    return nn.Sequential(standardise, network.encoder, assign)


def count_for(vectors: Tensor, count: int | Literal["auto"], run: Run) -> int:
    """How many clusters to make of vectors that will be clustered without a head."""
    if count != "auto":
        return count
    aside = Run(run.seed, run.device)  # this network's losses and checkpoints are not the model's
    return choose_count(_pretrained(vectors, CLUSTERING_HEAD, aside)[2], run)


def _pretrained(
    vectors: Tensor, settings: Fidc, run: Run, guide: Tensor | None = None
) -> tuple[Rescale, Autoencoder, Tensor]:
    """The vectors' standardisation, an autoencoder of the result, and its codes."""
    standardise = Rescale(vectors.mean(0), (vectors - vectors.mean(0)).std())
    inputs = standardise(vectors)
    network = pretrain(inputs, settings, run, guide)
    return standardise, network, in_batches(network.encoder, inputs)
