"""What "looks alike" means: a network's embedding, what it can name, and colour."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lookalike_training import vocabulary
from lookalike_training.feature_cache import Remembered

# The weights of the parts, beside an embedding of length 1, and how sharply words are chosen.
_PRODUCT_WORDS, _PRODUCT_SHARPNESS = 2.0, 70
_COLOUR_WORDS, _COLOUR_SHARPNESS = 0.7, 150
_HISTOGRAM, _HISTOGRAM_WITHOUT_WORDS = 1.0, 0.6


class Words(nn.Module):
    """Unit embeddings to the square roots of how likely each word is, a vector of length 1."""

    words: Tensor
    habit: Tensor

    def __init__(self, words: Tensor, sharpness: float, habit: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("words", words * sharpness)
        self.register_buffer("habit", torch.zeros_like(words[0]) if habit is None else habit)

    def forward(self, embeddings: Tensor) -> Tensor:
        return torch.softmax((embeddings - self.habit) @ self.words.T, -1).sqrt()


class Look(nn.Module):
    """Joins a photo's kind and its colour into one long vector.

    `sample` holds embeddings of the catalog's photos; `colour` is the shop's weight for colour.
    """

    mean: Tensor

    def __init__(self, sample: Tensor, network: Remembered | None, colour: float) -> None:
        super().__init__()
        self.register_buffer("mean", functional.normalize(sample).mean(0))
        self.colour = colour
        self.product_words: Words | None = None
        self.colour_words: Words | None = None
        products = network.texts(vocabulary.product_phrases()) if network else None
        colours = network.texts(vocabulary.colour_phrases()) if network else None
        if products is not None and colours is not None:
            by_word = colours.unflatten(0, (-1, len(vocabulary.COLOUR_PHRASINGS))).mean(1)
            self.product_words = Words(products, _PRODUCT_SHARPNESS)
            # A white studio makes every photo a little "white": take off half the average.
            self.colour_words = Words(
                functional.normalize(by_word), _COLOUR_SHARPNESS, self.mean / 2
            )

    def kind(self, embeddings: Tensor) -> Tensor:
        unit = functional.normalize(embeddings)
        parts = [functional.normalize(unit - self.mean)]
        if self.product_words:
            parts.append(_PRODUCT_WORDS * self.product_words(unit))
        return torch.cat(parts, 1)

    def forward(self, embeddings: Tensor, histograms: Tensor) -> Tensor:
        if self.colour_words:
            named = self.colour_words(functional.normalize(embeddings))
            colour = torch.cat([_COLOUR_WORDS * named, _HISTOGRAM * histograms], 1)
        else:
            colour = _HISTOGRAM_WITHOUT_WORDS * histograms
        return torch.cat([self.kind(embeddings), self.colour * colour], 1)
