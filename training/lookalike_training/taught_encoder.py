"""The encoder of `standard` and `accurate`: any view of a photo in, the teacher's look out."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from lookalike_training.compute import Rescale, in_batches
from lookalike_training.extractors.colour import COLOUR_FEATURES, main_histogram
from lookalike_training.look import Look
from lookalike_training.neighbours import nearest, overlap, principal_axes
from lookalike_training.run import Run

DIMENSIONS = 256
_HIDDEN = 1024
_BATCH, _STEPS_AN_EPOCH = 128, 20
_RIVALS = 6  # the nearest other photos, from which a view must be told apart
_CONTRAST, _TEMPERATURE = 0.1, 0.05
_STRENGTHS = (0.0, 0.5, 1.0)


@dataclass(frozen=True)
class Lessons:
    """The teacher's photos. The first `held_out` are for checking, and teach nothing."""

    views: Tensor  # features (1 + views, photos, f); [0] is of the photos themselves
    looks: Tensor  # the teacher's (photos, d)
    altered: Tensor  # features (held_out, alterations, f)

    @property
    def held_out(self) -> int:
        return len(self.altered)


class TaughtEncoder(nn.Module):
    """The extractor's own look, projected, plus a learned correction.

    Where the teacher's photos say nothing, as for a new kind of product, the correction is small
    and the pretrained network's sense of likeness remains.
    """

    strength: Tensor

    def __init__(self, look: Look, views: Tensor) -> None:
        super().__init__()
        self.look = look
        self.project = _projection(in_batches(self._own_look, views[0]))
        self.standardise = _standardisation(views.flatten(0, 1), len(look.mean))
        last = nn.Linear(_HIDDEN, DIMENSIONS)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.correct = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(views.shape[2], _HIDDEN), nn.GELU(), last
        )
        self.fade = nn.Parameter(torch.zeros(()))  # how much of the start the correction replaces
        self.register_buffer("strength", torch.ones(()))

    def start(self, features: Tensor) -> Tensor:
        return self.project(self._own_look(features))

    def corrected(self, start: Tensor, standardised: Tensor) -> Tensor:
        return start + self.strength * (self.correct(standardised).float() - self.fade * start)

    def forward(self, features: Tensor) -> Tensor:
        # Unit spread in each dimension would put unrelated products about 290 apart; make it 1.1.
        return self.corrected(self.start(features), self.standardise(features)) / DIMENSIONS

    def _own_look(self, features: Tensor) -> Tensor:
        return self.look(features[:, : len(self.look.mean)], main_histogram(features))


def teach(look: Look, lessons: Lessons, run: Run) -> TaughtEncoder:
    """Train an encoder, then keep as much of its correction as helps on the held-out photos."""
    run.reseed("Encoder")
    views = lessons.views[:, lessons.held_out :]
    encoder = TaughtEncoder(look, views).to(run.device)
    _fit(encoder, views, lessons.looks[lessons.held_out :], run)
    checks = {}
    for strength in _STRENGTHS:
        encoder.strength.fill_(strength)
        checks[strength] = check(encoder, lessons)
    best = max(checks, key=lambda strength: sum(checks[strength].values()))
    encoder.strength.fill_(best)
    run.evidence["held_out"] = {
        "photos": lessons.held_out,
        "before": checks[0],
        "after": checks[best],
        "strength": best,
    }
    return encoder


def check(encoder: nn.Module, lessons: Lessons) -> dict[str, float]:
    """Score the held-out photos as queries among all the teacher's photos, without labels."""
    vectors = in_batches(encoder, lessons.views[0])
    own = torch.arange(lessons.held_out, device=vectors.device)
    found = nearest(in_batches(encoder, lessons.altered.flatten(0, 1)), vectors, 1)
    count = min(10, len(vectors) // 4)
    return {
        "altered_r_at_1": (found.view(len(own), -1) == own[:, None]).float().mean().item(),
        "teacher_neighbours_kept": overlap(
            nearest(vectors[own], vectors, count, own),
            nearest(lessons.looks[own], lessons.looks, count, own, p=2),
        ),
    }


def _fit(encoder: TaughtEncoder, views: Tensor, looks: Tensor, run: Run) -> None:
    starts = torch.stack([in_batches(encoder.start, view) for view in views])
    inputs = encoder.standardise(views)
    goals = _aligned(in_batches(_projection(looks), looks), starts[0])
    rivals = nearest(goals, goals, _RIVALS, own=torch.arange(len(goals)), p=2)

    def losses() -> Iterator[Tensor]:
        for _ in range(_STEPS_AN_EPOCH):
            rows = torch.randperm(len(goals))[:_BATCH]
            # Two views of each photo, of which the second is mostly the photo itself.
            shown = torch.randint(min(1, len(views) - 1), len(views), (2, len(rows)))
            shown[1] *= torch.rand(len(rows)) < 0.4
            vectors = encoder.corrected(starts[shown, rows], inputs[shown, rows])
            # In L1, as it will be searched, a view must be nearer its photo than the rivals are.
            candidates = torch.cat([vectors[1][:, None], goals[rivals[rows]]], 1)
            distances = (vectors[0][:, None] - candidates).abs().mean(2)
            mistaken = -functional.log_softmax(-distances / _TEMPERATURE, 1)[:, 0].mean()
            yield (vectors - goals[rows]).abs().mean() + _CONTRAST * mistaken

    epochs = min(max(5, len(goals) // 40), 70)  # a small catalog would only be learned by heart
    optimiser = torch.optim.AdamW(encoder.parameters(), 2e-3, weight_decay=0.1, fused=True)
    run.optimise("Encoder", encoder, optimiser, epochs, losses, epochs * _STEPS_AN_EPOCH)


def _projection(looks: Tensor) -> nn.Module:
    """Onto the principal axes, with unit spread, and turned at random.

    The turn spreads every direction over all dimensions. Then L1 ranks almost as L2 does, and the
    index, which finds candidates by L2, misses few.
    """
    turn = torch.linalg.qr(torch.randn(DIMENSIONS, DIMENSIONS)).Q.to(looks.device)
    axes = principal_axes(looks, DIMENSIONS)
    weights = axes @ turn[: axes.shape[1]]
    weights /= ((looks - looks.mean(0)) @ weights).std()
    layer = nn.Linear(*weights.shape).to(looks.device).requires_grad_(False)
    layer.weight.copy_(weights.T)
    layer.bias.copy_(-looks.mean(0) @ weights)
    return layer


def _aligned(goals: Tensor, starts: Tensor) -> Tensor:
    """The goals, turned to lie as near the starts as they can, which leaves least to correct."""
    left, _, right = torch.linalg.svd(goals.T @ starts)
    return goals @ left @ right


def _standardisation(features: Tensor, width: int) -> Rescale:
    """Each feature to about unit spread, without blowing up those that hardly vary here."""
    spread = features.std(0)
    groups = [part for part in spread.tensor_split([width, -COLOUR_FEATURES]) if len(part)]
    return Rescale(features.mean(0), torch.cat([part + part.mean() / 2 for part in groups]))
