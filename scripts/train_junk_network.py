"""Train the small network that tells photos from swatches, size charts and placeholders.

LOOKALIKE_DATA=DIR python -m scripts.train_junk_network WORK

It learns from drawings, and from the openly licensed sets `luma`, `phone`, `grocery` and `street`,
less their held-out third. WORK keeps the examples. Run `benchmarks.junk` on the result.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from benchmarks.harness import data
from PIL import Image
from testbed.drawings.artist import Artist, is_held_out
from testbed.drawings.charts import chart
from testbed.drawings.packshots import packshot, restaged
from testbed.drawings.placeholders import placeholder
from testbed.drawings.swatches import piece_of, swatch
from torch import nn
from torch.nn import functional

from lookalike.images import decode, prepare
from lookalike.inspection import CLASSES, INPUT, NETWORK, sketch_of
from lookalike.records.junk import PictureKind
from lookalike.tools.sample import draw_catalog

COUNTS = dict(zip(CLASSES, (13_000, 7000, 2000, 5000), strict=True))
STEPS, BATCH = 6000, 64
_NOT_GOODS = {0, 19, 41}  # the labels of the background, hair and skin in `street`


class Sources:
    def __init__(self, work):
        def read(folder, pattern="*"):
            files = [file for file in sorted(folder.glob(pattern)) if not is_held_out(file.name)]
            return {file.stem: decode(file.read_bytes()) for file in files}

        def photos(name, pattern="*"):
            return [*read(data(name, "images"), pattern).values()]

        self.luma, self.phone, self.grocery = photos("luma"), photos("phone"), photos("grocery")
        self.packages = photos("grocery", "shop-*")
        self.drawn = [
            *read(draw_catalog(work / "sample", 400, seed=1).with_name("images")).values()
        ]
        self.street = [
            (photo, np.asarray(Image.open(data("street", "masks", f"{name}.png"))))
            for name, photo in read(data("street", "images")).items()
        ]

    def item(self, artist):
        """A street photo, and the mask of one thing that is worn in it."""
        while True:
            photo, labels = artist.choice(self.street)
            areas = np.bincount(labels[::3, ::3].ravel())
            if worn := sorted({*np.flatnonzero(areas > 60).tolist()} - _NOT_GOODS):
                return photo, labels == artist.choice(worn)

    def photo(self, artist):
        luck = artist.random()
        if luck < 0.17:
            photo, mask = self.item(artist)
            return packshot(artist, photo, Image.fromarray(mask).convert("L"))
        if luck < 0.5:
            return packshot(artist, artist.choice(artist.choice([self.phone, self.grocery])))
        if luck < 0.54:
            return artist.choice(self.street)[0]
        if luck < 0.59:  # Some shops show only the part of the model that wears the product.
            photo, top = artist.choice(self.luma), artist.uniform(0.1, 0.4)
            return photo.crop(tuple(np.multiply((0.12, top, 0.88, top + 0.55), photo.size * 2)))
        sets = [self.luma, self.phone, self.grocery, self.packages, self.drawn]
        return restaged(artist, artist.choice(artist.choices(sets, [5, 9, 4, 2, 2])[0]))

    def piece(self, artist):
        if artist.chance(0.35):
            return piece_of(artist, *self.item(artist))
        return piece_of(artist, artist.choice(artist.choice([self.luma, self.phone, self.phone])))

    def file(self, artist, kind):
        if kind == PictureKind.PHOTO:
            return artist.saved(self.photo(artist), artist.choice([(70, 200), *[(200, 500)] * 5]))
        if kind == PictureKind.SWATCH:
            return swatch(artist, self.piece(artist) if artist.chance(0.65) else None)
        if kind == PictureKind.CHART:
            return artist.saved(chart(artist, artist.choice(self.luma)), (250, 600))
        return artist.saved(placeholder(artist), (100, 500))


def examples(work, kind, sources):
    if not (file := work / f"{kind}.npy").exists():
        artist = Artist(kind.value)
        files = (sources.file(artist, kind) for _ in range(COUNTS[kind]))
        np.save(file, np.stack([sketch_of(prepare(data, INPUT)) for data in files]))
    return torch.from_numpy(np.load(file))


class Network(nn.Module):
    """Four stages of convolution. The mean and the maximum of each describe the picture."""

    def __init__(self):
        super().__init__()
        self.colours, self.slopes = (nn.Conv2d(n, 16, 4, 4, bias=False) for n in (3, 1))
        self.stages = nn.ModuleList([nn.Sequential(nn.BatchNorm2d(16), nn.ReLU(True))])
        for given, made, stride in ((16, 32, 2), (32, 48, 2), (48, 48, 1)):
            convolution = nn.Conv2d(given, made, 3, stride, 1, bias=False)
            self.stages.append(nn.Sequential(convolution, nn.BatchNorm2d(made), nn.ReLU(True)))
        self.head = nn.Sequential(nn.Linear(288, 64), nn.ReLU(), nn.Linear(64, len(CLASSES)))

    def forward(self, pixels):
        x = pixels.permute(0, 3, 1, 2).float()
        # Drawings are exactly flat where photos are only nearly so, which these slopes magnify.
        green = x[:, 1:2].contiguous()
        slopes = (green[..., 1:, 1:] - green[..., :-1, :-1]).abs().clamp(max=8) * 16
        x = self.colours(x - 128) + self.slopes(functional.pad(slopes, (1, 0, 1, 0)))
        pooled = []
        for stage in self.stages:
            x = stage(x)
            pooled += [functional.avg_pool2d(x, x.shape[2:]), functional.max_pool2d(x, x.shape[2:])]
        return self.head(torch.cat(pooled, 1).flatten(1))


def train(pixels, labels):
    torch.manual_seed(0)
    network = Network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, total_steps=STEPS)
    for step in range(STEPS):
        chosen = torch.randint(len(labels), (BATCH,))
        batch = pixels.index_select(0, chosen)
        batch[::2] = batch[::2].flip(2)
        batch[::5] = batch[::5].roll(step % 2 + 1, 3)  # This changes the hues.
        loss = functional.cross_entropy(network(batch), labels[chosen], label_smoothing=0.01)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 500 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return network.eval()


def export(network, example):
    graph = nn.Sequential(network, nn.Softmax(1)).eval()
    model = torch.onnx.export(graph, (example,), verbose=False).model_proto
    for part in (*model.graph.node, *model.graph.value_info, model.graph):
        del part.metadata_props[:]  # They hold paths of this machine.
    onnx.save(model, NETWORK)


def main():
    (work := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    sources = Sources(work)
    parts = [examples(work, kind, sources) for kind in CLASSES]
    labels = torch.cat([torch.full((len(part),), n) for n, part in enumerate(parts)])
    export(train(torch.cat(parts), labels), parts[0][:1].clone())


if __name__ == "__main__":
    main()
