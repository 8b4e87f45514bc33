"""The network on pictures that it has not seen. `benchmarks/junk.py` measures it on real photos."""

import pytest
from PIL import Image
from testbed.drawings.artist import Artist
from testbed.drawings.charts import chart
from testbed.drawings.placeholders import placeholder
from testbed.drawings.swatches import swatch
from testbed.image_files import encoded
from testbed.tiny_model import photo

from lookalike.images import prepare
from lookalike.inspection import inspect_image
from lookalike.model.manifest import Preprocessing

MAKERS = {
    "chart": lambda artist: artist.saved(chart(artist), (300, 900)),
    "placeholder": lambda artist: artist.saved(placeholder(artist)),
    "swatch": swatch,
}


@pytest.mark.parametrize("kind", MAKERS)
def test_most_junk_is_recognised_from_any_models_pixels(kind):
    artist = Artist(7, held_out=True)
    files = [MAKERS[kind](artist) for _ in range(25)]
    for width, height in ((224, 224), (192, 192), (60, 80)):
        size = Preprocessing(width=width, height=height)
        found = [inspect_image(data, pixels=prepare(data, size)) for data in files]
        assert found.count(kind) >= 20


def test_the_sample_catalogs_drawings_are_products(sample_catalog):
    files = (sample_catalog.parent / "images").iterdir()
    assert {inspect_image(file.read_bytes()) for file in files} == {"photo"}


def test_pictures_of_a_few_pixels_are_junk_only_if_plain():
    assert inspect_image(encoded(Image.new("RGB", (1, 1), "white"), "GIF")) == "placeholder"
    assert inspect_image(encoded(Image.new("RGB", (8, 8), "red"), "PNG")) == "swatch"
    assert {inspect_image(photo(seed)) for seed in range(20)} == {"photo"}
