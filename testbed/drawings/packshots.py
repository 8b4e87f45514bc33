"""Made-up studio photos, so that a plain backdrop, a pale object or text is no sign of junk."""

import math

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from lookalike.tools.sample.garments import GARMENTS
from testbed.drawings.artist import WHITE

_SIDE = 200


def packshot(artist, photo, shape=None):
    """An object on a backdrop. It is the part of `photo` in the mask `shape`, or is made up."""
    if shape is None:
        draw = artist.choice([_box, _box, _bottle, _watch, _jewel, _jewel, _garment, _garment])
        shape = Image.new("L", (_SIDE, _SIDE))
        draw(artist, ImageDraw.Draw(shape))
        source, photo = photo, _surface(artist, photo, shape)
        if draw != _jewel and artist.chance(0.45):
            _print(artist, photo, source, shape.getbbox())
        if draw in (_box, _bottle, _garment) and artist.chance(0.4):
            _label(artist, photo, shape.getbbox())
    photo, shape = photo.crop(box := shape.getbbox()), shape.crop(box)
    if artist.chance(0.4):
        photo = ImageEnhance.Color(photo).enhance(artist.uniform(0, 0.3))
    if artist.chance(0.2):
        photo = Image.blend(photo, Image.new("RGB", photo.size, WHITE), artist.uniform(0.3, 0.7))
    grey = (artist.randint(215, 250),) * 3
    page, _ = artist.page(artist.choice([*[WHITE] * 5, grey, grey, artist.colour((0, 0.5))]))
    copies = artist.choice([1, 1, 1, 1, 2, 2, 3])
    room = artist.uniform(0.25, 1) ** 0.8
    scale = room * min(page.width / copies / photo.width, page.height / photo.height)
    size = [max(2, int(side * scale)) for side in photo.size]
    photo, shape = (part.resize(size, Image.Resampling.BILINEAR) for part in (photo, shape))
    y, has_shadow = int((page.height - size[1]) * artist.uniform(0.35, 0.8)), artist.chance(0.4)
    for copy in range(copies):
        x = int(page.width / 2 + (copy - copies / 2) * size[0] * (1 + 0.1 * (copies > 1)))
        if has_shadow:
            shadow = Image.new("L", page.size)
            shadow.paste(artist.randint(30, 110), (x + 3, y + 7), shape)
            page.paste(0, mask=shadow.filter(ImageFilter.BoxBlur(6)))
        page.paste(photo, (x, y), shape)
    return page


def restaged(artist, photo):
    """A real photo as another shop might show it: cropped, padded, or with a badge."""
    width, height = photo.size
    if artist.chance(0.4):
        cuts = [artist.uniform(0, 0.14) * side for side in (width, height) * 2]
        photo = photo.crop((cuts[0], cuts[1], width - cuts[2], height - cuts[3]))
    if artist.chance(0.4):
        border = [int(width * artist.uniform(0, 0.4)), int(height * artist.uniform(0, 0.3))]
        photo = ImageOps.expand(photo, tuple(border), WHITE)
    photo = ImageEnhance.Color(photo).enhance(artist.choice([0, 0.4, 1, 1, 1, 1.3]))
    if artist.chance(0.2):
        pen, (width, height) = ImageDraw.Draw(photo), photo.size
        x, y = width * artist.choice([0.2, 0.5, 0.8]), height * artist.choice([0.06, 0.94])
        if artist.chance(0.5):
            pen.rectangle((x - width / 5, y - 14, x + width / 5, y + 14), artist.colour())
        artist.write(pen, (x, y), artist.word(), width / 14, artist.colour(), width / 2.6)
    return photo


def _surface(artist, photo, shape):
    """A material with the texture of a photo, which darkens towards the shape's edges."""
    side = int(min(photo.size) * artist.uniform(0.15, 1))
    x, y = (artist.randint(0, length - side) for length in photo.size)
    texture = photo.resize(shape.size, Image.Resampling.BILINEAR, (x, y, x + side, y + side))
    paint = Image.new("RGB", shape.size, artist.choice([artist.colour(), (230, 230, 230)]))
    texture = Image.blend(texture, paint, artist.choice([0, 0, 0.4, 0.7, 0.9]))
    if artist.chance(0.2):  # It is polished metal, or stripes.
        ramp = np.sin(np.arange(256) / artist.uniform(4, 30)) * 90 + 160
        shine = artist.choice([texture, Image.linear_gradient("L").resize(shape.size)])
        shine = shine.convert("L").point(ramp.astype(int).tolist())
        texture = ImageOps.colorize(shine, artist.colour(value=(0, 0.4)), WHITE)
    depth = shape.filter(ImageFilter.BoxBlur(artist.randint(2, 14)))
    depth = ImageChops.offset(depth, artist.randint(-4, 4), artist.randint(-4, 4))
    light = 1.1 - artist.uniform(0.2, 1.2) * (1 - np.asarray(depth, np.float32) / 255)
    return Image.fromarray((texture * light[..., None]).clip(0, 255).astype(np.uint8))


def _print(artist, surface, photo, box):
    """A bright motif in the middle, such as a T-shirt's print or a watch's dial."""
    left, top, right, bottom = box
    side = int(min(right - left, bottom - top) * artist.uniform(0.3, 0.75))
    motif = ImageOps.autocontrast(photo.resize((side, side), Image.Resampling.BILINEAR), 15)
    mask = motif.convert("L").point(lambda level: 255 * (level < 128))
    if artist.chance(0.4):
        ImageDraw.Draw(mask := Image.new("L", motif.size)).ellipse((0, 0, side, side), 255)
    surface.paste(motif, ((left + right - side) // 2, (top + bottom - side) // 2), mask)


def _label(artist, surface, box):
    left, top, right, bottom = box
    pen, ink = ImageDraw.Draw(surface), artist.choice([WHITE, (20, 20, 20), artist.colour()])
    for _ in range(artist.randint(1, 4)):
        place = (left + right) / 2, top + (bottom - top) * artist.uniform(0.3, 0.9)
        artist.write(pen, place, artist.word(), artist.randint(6, 26), ink, (right - left) * 0.8)


def _box(artist, pen):
    across, down = artist.randint(20, 95), artist.randint(15, 70)
    box = 100 - across, 125 - down, 100 + across, 125 + down
    pen.rounded_rectangle(box, artist.choice([0, 3, 8, 20, 70]), 255)
    if artist.chance(0.35):
        handle = 100 - across * 0.7, 75 - down, 100 + across * 0.7, 175 - down
        pen.arc(handle, 180, 0, 255, artist.randint(2, 7))


def _bottle(artist, pen):
    across, shoulder = artist.randint(12, 55), artist.randint(30, 90)
    neck = across * artist.uniform(0.3, 0.9)
    pen.rounded_rectangle((100 - across, shoulder, 100 + across, 198), artist.randint(0, 25), 255)
    pen.rounded_rectangle((100 - neck, 2, 100 + neck, shoulder + 10), 4, 255)


def _watch(artist, pen):
    radius, strap = artist.randint(30, 62), artist.randint(14, 36)
    pen.rounded_rectangle((100 - strap, 2, 100 + strap, 198), 10, 255)
    face = 100 - radius, 100 - radius, 100 + radius, 100 + radius
    pen.rounded_rectangle(face, artist.choice([radius, radius, 12]), 255)


def _jewel(artist, pen):
    """Beads along a ring or along part of one, perhaps with a pendant."""
    across, down = artist.randint(8, 85), artist.randint(25, 70)
    beads, size = artist.randint(12, 150), artist.choice([1, 1.5, 2, 4, 7, 11])
    arc = artist.choice([math.pi, math.pi / 2])
    for angle in np.linspace(-arc, arc, beads):
        pen.circle((100 + across * math.sin(angle), 82 + down * math.cos(angle)), size, 255)
    for _ in range(artist.randint(0, 4)):
        stone = 100 + artist.randint(-6, 6), 82 + down + artist.randint(0, 28)
        pen.regular_polygon((*stone, artist.randint(5, 20)), artist.choice([3, 4, 6, 20]), 0, 255)


def _garment(artist, pen):
    outline = artist.choice(list(GARMENTS.values()))[0](artist).outline
    pen.polygon([(20 + 1.6 * x, 1.6 * y) for x, y in outline], 255)
