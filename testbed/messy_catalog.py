"""A catalog of real photos with held-out junk among them, as first, later and only images."""

import csv
import hashlib

from lookalike.images import decode
from testbed.drawings.artist import Artist, is_held_out
from testbed.drawings.charts import chart
from testbed.drawings.placeholders import placeholder
from testbed.drawings.swatches import piece_of, swatch


def rows_of(folder):
    with (folder / "catalog.csv").open(newline="") as stream:
        return list(csv.DictReader(stream))


def build_messy_catalog(data, folder, seed=0):
    """All of `luma` and the held-out third of `medium`. Returns the table and the junk's hashes."""
    artist, junk, products = Artist(seed, held_out=True), set(), {}
    folder.mkdir(parents=True, exist_ok=True)
    for row in sorted(rows_of(data / "luma"), key=lambda row: row["view"] != "main"):
        _, images = products.setdefault(row["item"], (row["style"], []))
        images.append(data / "luma" / row["image"])
    for row in rows_of(data / "medium"):
        if is_held_out((photo := data / "medium" / row["image"]).name):
            products[row["id"]] = "", [photo]

    def stored(content):
        junk.add(name := hashlib.sha256(content).hexdigest())
        (folder / name).write_bytes(content)
        return folder / name

    def add(count, make):
        """Give some products an image each. For a third of them it comes first."""
        for key in artist.sample(keys, count):
            images = products[key][1]
            images.insert(0 if artist.chance(1 / 3) else len(images), make(key))

    def cut(key):
        return stored(swatch(artist, piece_of(artist, decode(mains[key].read_bytes()))))

    keys, mains = list(products), {key: images[0] for key, (_, images) in products.items()}
    sizes, missing = stored(artist.saved(chart(artist))), stored(artist.saved(placeholder(artist)))
    banner = stored(min((data / "street" / "images").iterdir()).read_bytes())
    add(450, cut)
    add(50, lambda _: stored(swatch(artist)))
    add(135, lambda _: sizes)
    add(40, lambda _: stored(artist.saved(chart(artist), (300, 900))))
    add(25, lambda _: banner)
    for number, key in enumerate(artist.sample(keys, 50)):
        image = stored(artist.saved(placeholder(artist))) if number < 20 else missing
        products[key][1][:] = [image]
    for key in artist.sample([key for key in keys if not products[key][0]], 20):
        products |= {f"{key}-{size}": products[key] for size in ("XS", "S", "L", "XL")}
    with (table := folder / "catalog.csv").open("w", newline="") as stream:
        rows = [(key, image, group) for key, (group, own) in products.items() for image in own]
        csv.writer(stream).writerows([("id", "image", "group_id"), *rows])
    return table, junk
