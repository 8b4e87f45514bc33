"""Swatches: pieces cut from photos, plain colours, and woven, knitted or printed cloth."""

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter

_SIDE = 160


def swatch(artist, piece=None):
    """A file of the given piece of a photo, or else of made-up cloth."""
    picture = piece or _cloth(artist)
    if piece and artist.chance(0.4):
        picture = _sharpened(artist, piece)
    if artist.chance(0.1):
        picture = _mounted(artist, picture)
    return artist.saved(picture, artist.choice([(16, 60), (40, 120), (100, 400), (100, 400)]))


def piece_of(artist, photo, garment=None):
    """A square within the mask `garment`, which is by default all that is unlike the backdrop."""
    if garment is None:
        backdrop = Image.new("RGB", photo.size, photo.getpixel((2, 2)))
        garment = np.asarray(ImageChops.difference(photo, backdrop).convert("L")) > 8
    for _ in range(30):
        side = int(photo.width * artist.uniform(0.06, 0.38))
        x, y = (int(length * artist.uniform(0.35, 0.65) - side / 2) for length in photo.size)
        if min(x, y) >= 0 and garment[y : y + side, x : x + side].mean() > artist.uniform(
            0.85, 0.99
        ):
            return photo.crop((x, y, x + side, y + side))
    return None


def _sharpened(artist, piece):
    """A piece of a small photo is blurred. Mirrored copies of it have the detail of a large one."""
    room = max(0, artist.randint(100, 200) - piece.width)
    before = artist.randint(0, room)
    pixels = np.pad(piece, [(before, room - before)] * 2 + [(0, 0)], "reflect")
    sharper = ImageFilter.UnsharpMask(1.5, artist.randint(0, 250), 0)
    return Image.fromarray(pixels).filter(sharper)


def _cloth(artist):
    noise = np.random.default_rng(artist.getrandbits(32))
    turn = artist.choice([0, 0, np.pi / 2, np.pi / 4, artist.uniform(0, np.pi)])
    rows, columns = np.mgrid[:_SIDE, :_SIDE].astype(np.float32) / artist.uniform(6, 70)
    x, y = (
        columns * np.cos(turn) + rows * np.sin(turn),
        rows * np.cos(turn) - columns * np.sin(turn),
    )
    usual = [_plain, _plain, _stripes, _checks, _dots, _knit, _blotches, _blotches, _flowers]
    share = artist.pick(usual, [_zigzag, _houndstooth, _halves])(artist, x, y)[..., None]
    ground, dye = (np.array(artist.colour(), np.float32) for _ in range(2))
    dye = artist.choice([dye, dye, np.float32([240, 238, 232]), ground * 0.6])
    if artist.chance(0.3):
        ground, dye = dye, ground
    cloth = ground + (dye - ground) * share
    if artist.chance(0.3):  # The print has a third colour.
        third = artist.choice(usual)(artist, y + 0.3, x + 0.3)[..., None]
        cloth += (np.float32(artist.colour()) - cloth) * third * 0.8
    if artist.chance(0.7):  # It is photographed, with threads and uneven light.
        grain = noise.normal(0, artist.uniform(1, 16), (_SIDE, _SIDE))
        light = 1 + artist.uniform(0, 0.25) * (_smooth(noise, artist.randint(2, 5)) - 0.5)
        cloth = cloth * light[..., None] + grain[..., None]
    picture = Image.fromarray(cloth.clip(0, 255).astype(np.uint8))
    return picture.filter(ImageFilter.GaussianBlur(max(0, artist.uniform(-0.6, 1.2))))


def _smooth(noise, cells):
    coarse = Image.fromarray(noise.random((cells, cells), np.float32))
    return np.asarray(coarse.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))


def _plain(artist, x, y):
    return np.zeros_like(x)


def _stripes(artist, x, y):
    return 1.0 * (y % 1 < artist.uniform(0.08, 0.6))


def _checks(artist, x, y):
    width = artist.uniform(0.1, 0.5)
    return 0.5 * (x % 1 < width) + 0.5 * (y % 1 < width)


def _dots(artist, x, y):
    x = x + np.floor(y) * artist.choice([0, 0.5])
    return 1.0 * (np.hypot(x % 1 - 0.5, y % 1 - 0.5) < artist.uniform(0.1, 0.4))


def _knit(artist, x, y):
    across = np.abs(x % 1 - 0.5)
    return 1 - np.abs(np.sin(2 * np.pi * across) * np.sin(np.pi * (1.5 * y + 2 * across))) ** 0.5


def _blotches(artist, x, y):
    field = _smooth(np.random.default_rng(artist.getrandbits(32)), artist.randint(5, 40))
    return ((field - artist.uniform(0.4, 0.7)) * artist.choice([2, 8, 40]) + 0.5).clip(0, 1)


def _flowers(artist, x, y):
    share, petals, size = np.zeros_like(x), artist.randint(2, 7), artist.uniform(6, 34)
    rows, columns = np.mgrid[:_SIDE, :_SIDE].astype(np.float32)
    for _ in range(int(max(5, min(24, 300 / size)))):
        across, down = columns - artist.uniform(0, _SIDE), rows - artist.uniform(0, _SIDE)
        edge = size * (0.7 + 0.3 * np.cos(petals * np.arctan2(down, across) + artist.random() * 6))
        share[across**2 + down**2 < edge**2] = artist.uniform(0.4, 1)
    return share


def _zigzag(artist, x, y):
    return 1.0 * ((y + np.abs(x % 1 - 0.5)) % 1 < 0.5)


def _houndstooth(artist, x, y):
    return 1.0 * np.where((x + y) * 4 % 2 < 1, x % 1 < 0.5, y % 1 < 0.5)


def _halves(artist, x, y):
    return 1.0 * (x > np.median(x))


def _mounted(artist, cloth):
    """The cloth as a disc or a square on white, or above its name."""
    card, pen = artist.page("white", [1])
    side, shape = card.width, artist.choice(["disc", "square", "label"])
    mask, gap = Image.new("L", card.size), side * artist.uniform(0, 0.06)
    box = gap, gap, side - gap, side * 0.8 if shape == "label" else side - gap
    ImageDraw.Draw(mask).rounded_rectangle(box, side if shape == "disc" else 0, 255)
    card.paste(cloth.resize(card.size), mask=mask)
    if shape == "label":
        artist.write(pen, (side / 2, side * 0.9), artist.word(), side / 12, "black", side)
    return card
