"""Outputs of slow networks, kept on disk so that a repeated or resumed run skips the work."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lookalike_training.compute import fast_precision
from lookalike_training.extractors.base import Extractor
from lookalike_training.progress import track

_BATCH = 16
_SLOW = 20_000_000  # parameters; a smaller network is about as quick to run again


def fingerprint(*tensors: Tensor) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()[:32]


class Remembered:
    """A network whose answers are looked up by its weights and the input before they are made."""

    def __init__(self, network: Extractor, cache: Path | None, device: torch.device) -> None:
        self._file: Path | str = ":memory:"
        if cache and sum(weights.numel() for weights in network.parameters()) > _SLOW:
            cache.mkdir(parents=True, exist_ok=True)
            self._file = cache / f"features-{fingerprint(*network.state_dict().values())}.sqlite"
        self.network = network.to(device)
        self._device = device

    def photos(self, pixels: Tensor, title: str) -> Tensor:
        keys = [fingerprint(photo) for photo in pixels]
        return self._recall(keys, lambda rows: self.network(pixels[rows].to(self._device)), title)

    def texts(self, texts: list[str]) -> Tensor | None:
        """None if the network reads no text."""
        if self.network.read_text(texts[:1]) is None:
            return None
        return self._recall(
            texts, lambda rows: self.network.read_text([texts[row] for row in rows]), "Words"
        )

    @torch.no_grad()
    def _recall(self, keys: Sequence[str], compute: Callable, title: str) -> Tensor:
        with closing(sqlite3.connect(self._file, timeout=60)) as db, fast_precision(self._device):
            db.execute("CREATE TABLE IF NOT EXISTS features (photo TEXT PRIMARY KEY, value BLOB)")

            def lookup(key: str) -> tuple[bytes]:
                return db.execute("SELECT value FROM features WHERE photo = ?", (key,)).fetchone()

            missing = list({key: row for row, key in enumerate(keys) if not lookup(key)}.values())
            for start in track(range(0, len(missing), _BATCH), title):
                rows = missing[start : start + _BATCH]
                values = compute(rows).float().cpu().numpy()
                with db:
                    db.executemany(
                        "INSERT OR REPLACE INTO features VALUES (?, ?)",
                        zip([keys[row] for row in rows], map(bytes, values), strict=True),
                    )
            stored = [np.frombuffer(lookup(key)[0], np.float32) for key in keys]
        return torch.from_numpy(np.stack(stored)).to(self._device)
