"""How well junk is recognised, and what it does to the lists of a messy catalog.

python -m benchmarks.junk WORK [--parts pictures,catalog]

The part `catalog` leaves the contact sheets junk-before.png and junk-after.png in WORK.
"""

import random
import tempfile
from pathlib import Path

from benchmarks.harness import arguments, data, print_table, served
from PIL import Image, ImageDraw, ImageOps
from testbed.drawings.artist import Artist, is_held_out
from testbed.drawings.charts import chart
from testbed.drawings.placeholders import placeholder
from testbed.drawings.swatches import piece_of, swatch
from testbed.messy_catalog import build_messy_catalog

from lookalike.client.junk import describe_junk, junk_images
from lookalike.errors import NoPhotoError
from lookalike.feeds import Skipped
from lookalike.images import decode
from lookalike.ingest import ingest_catalog
from lookalike.inspection import inspect_image
from lookalike.records.junk import RULED_REASONS, PictureKind

DRAWN, TILE, SHOWN = 300, 100, 10


def share(flags):
    return f"{sum(flags):,} of {len(flags):,} ({sum(flags) / len(flags):.2%})"


def pictures(work):
    def is_junk(content):
        """As a product's only image. Beside a photo, a close-up is set aside too."""
        return inspect_image(content) not in (PictureKind.PHOTO, PictureKind.CLOSE_UP)

    rows = {}
    for name in ("medium", "luma", "phone", "grocery"):
        flags = {file.name: is_junk(file.read_bytes()) for file in data(name, "images").iterdir()}
        held_out = [flag for file, flag in flags.items() if is_held_out(file)]
        rows[name] = {"all": share(flags.values()), "held out": share(held_out)}
    print_table("Real photos set aside", rows)
    artist = Artist(0, held_out=True)
    photos = (file for file in sorted(data("medium", "images").iterdir()) if is_held_out(file.name))
    pieces = filter(None, (piece_of(artist, decode(file.read_bytes())) for file in photos))
    makers = {
        "size charts": lambda: artist.saved(chart(artist), (300, 900)),
        "placeholders": lambda: artist.saved(placeholder(artist)),
        "drawn swatches": lambda: swatch(artist),
        "swatches cut from medium": lambda: swatch(artist, next(pieces)),
    }
    found = {name: [is_junk(make()) for _ in range(DRAWN)] for name, make in makers.items()}
    print_table("Junk set aside", {name: {"held out": share(own)} for name, own in found.items()})


def lists_of(client):
    """By product, the hash of the image that is the query, and those of its results' images."""
    lists = {}
    for product in client.products():
        try:
            results = client.recommend(product.id, page_size=SHOWN).results
        except NoPhotoError:
            lists[product.id] = [product.images[0].hash]
        else:
            main = next(image.hash for image in product.images if not image.junk)
            lists[product.id] = [main, *(result.image_hash for result in results)]
    return lists


def contact_sheet(client, lists):
    sheet = Image.new("RGB", ((SHOWN + 1) * TILE, len(lists) * TILE), "lightsteelblue")
    pen = ImageDraw.Draw(sheet)
    for row, hashes in enumerate(lists):
        for column, image_hash in enumerate(hashes):
            tile = decode(client.image(image_hash, thumbnail_size=TILE).data)
            sheet.paste(
                ImageOps.contain(tile, (TILE - 6,) * 2), (column * TILE + 3, row * TILE + 3)
            )
        if len(hashes) == 1:
            pen.text((TILE + 10, (row + 0.4) * TILE), "NO_PHOTO", "black", font_size=18)
    pen.line((TILE, 0, TILE, sheet.height), "red", 2)
    return sheet


def catalog(work):
    with tempfile.TemporaryDirectory() as folder, served(work, folder) as (_, client, _):
        table, junk = build_messy_catalog(data(), Path(folder, "catalog"))
        print(ingest_catalog(client, table, Skipped()), describe_junk(client), sep="\n")
        set_aside, after = {image.hash for image in junk_images(client)}, lists_of(client)
        real = {image.hash for product in client.products() for image in product.images} - junk
        print(f"Junk set aside: {share([each in set_aside for each in junk])}")
        print(f"Real photos set aside: {share([each in set_aside for each in real])}")
        client.overrule_junk(RULED_REASONS, keep=True)  # Every image is now used, as in 0.2.0.
        before, chance = lists_of(client), random.Random(0)
        # The sheets have queries that were by junk, and queries by a photo that found junk.
        shown = chance.sample([key for key in before if before[key][0] in junk], 10)
        others = [key for key in before if before[key][0] not in junk and junk & {*before[key]}]
        shown += chance.sample(others, 4)
        rows = {}
        for name, lists in (("before", before), ("after", after)):
            contact_sheet(client, [lists[key] for key in shown]).save(work / f"junk-{name}.png")
            answered = [hashes for hashes in lists.values() if len(hashes) > 1]
            rows[name] = {
                "hold a junk match": share([bool(junk & {*own[1:]}) for own in answered]),
                "have junk as the query": share([own[0] in junk for own in answered]),
                "refused for having no photo": len(lists) - len(answered),
            }
        print_table("Lists", rows)


if __name__ == "__main__":
    given = arguments(__doc__, parts={"default": "pictures,catalog"})
    for part in given.parts.split(","):
        {"pictures": pictures, "catalog": catalog}[part](given.work)
