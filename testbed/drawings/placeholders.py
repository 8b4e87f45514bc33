"""Pictures that stand in for a missing photo: an icon, an apology, a logo, or nothing at all."""

import textwrap

from PIL import Image, ImageDraw

from lookalike.tools.sample.garments import GARMENTS


def placeholder(artist):
    paper, ink = artist.paper_and_ink()
    picture, pen = artist.page(paper)
    width, height = picture.size
    if artist.chance(0.12):
        shade = Image.new("RGB", picture.size, tuple(max(0, level - 30) for level in paper))
        ramp = artist.choice([Image.linear_gradient, Image.radial_gradient])("L")
        picture.paste(shade, mask=ramp.resize(picture.size))
    if artist.chance(0.25):
        gap = width * artist.uniform(0, 0.2)
        frame, radius = (gap, gap, width - gap - 1, height - gap - 1), artist.choice([0, 0, 25])
        fill = artist.choice([None, tuple(max(0, level - 14) for level in paper)])
        pen.rounded_rectangle(frame, radius, fill, artist.choice([ink, fill]), artist.randint(1, 5))
        if artist.chance(0.25):
            pen.line(frame, ink)
            pen.line((frame[0], frame[3], frame[2], frame[1]), ink)
    has_icon = artist.chance(0.7)
    has_text, y = not has_icon or artist.chance(0.6), height / 2
    if has_icon:
        side = int(min(picture.size) * artist.uniform(0.15, 0.6 if has_text else 0.85))
        y -= side * 0.2 * has_text
        colour = artist.colour((0.5, 1), (0.5, 1)) if artist.chance(0.12) else ink
        icon = _icon(artist, has_text).resize((side, side), Image.Resampling.BILINEAR)
        picture.paste(colour, (int(width - side) // 2, int(y - side / 2)), icon)
        y += side / 2
    if has_text:
        size = width * artist.uniform(0.035, 0.08 if has_icon else 0.2)
        for line in (lines := textwrap.wrap(artist.apology(), artist.choice([9, 14, 40]))):
            place = width / 2, y + size * (0.8 if has_icon else 0.6 - 0.6 * len(lines))
            artist.write(pen, place, line, size, ink, width * 0.85)
            y += 1.2 * size
    return picture


def _icon(artist, has_text):
    """A mask of 200x200."""
    mask = Image.new("L", (200, 200))
    pen, line = ImageDraw.Draw(mask), artist.randint(3, 14)
    fill = artist.choice([255, 255, None])
    usual = [_camera, _camera, _landscape, _landscape, _symbol, _emblem, _emblem]
    artist.pick(usual + [_garment] * has_text, [_hanger, _bag])(artist, pen, fill, line)
    if artist.chance(0.25):
        pen.line((25, 25, 175, 175), 0, 3 * line)
        pen.line((25, 25, 175, 175), 255, line)
        if artist.chance(0.5):
            pen.circle((100, 100), 99, None, 255, line)
    return mask


def _camera(artist, pen, fill, line):
    top, hump = artist.randint(45, 65), artist.randint(20, 42)
    pen.rounded_rectangle((15, top, 185, 168), artist.randint(0, 25), fill, 255, line)
    roof = [(100 - hump - 10, top), (100 - hump, top - 20), (100 + hump, top - 20)]
    pen.polygon([*roof, (110 + hump, top)], fill, 255, line)
    pen.circle((100, top / 2 + 84), artist.randint(26, 44), None, 0 if fill else 255, line + 2)
    if artist.chance(0.5):
        pen.circle((160, top + 20), 7, 0 if fill else 255)


def _landscape(artist, pen, fill, line):
    top, ink = artist.randint(10, 45), 255
    if artist.chance(0.8):
        pen.rounded_rectangle((10, top, 190, 200 - top), artist.randint(0, 25), fill, 255, line)
        ink = 0 if fill else 255
    for peak in (artist.randint(60, 85), artist.randint(115, 140)):
        base = 180 - top
        hill = [(peak - 40, base), (peak, base - artist.randint(35, 85)), (peak + 40, base)]
        pen.polygon(hill, ink if fill or line % 2 else None, ink, line)
    pen.circle((artist.choice([50, 150]), top + 35), artist.randint(10, 18), ink)


def _symbol(artist, pen, fill, line):
    if is_ringed := artist.chance(0.6):
        pen.circle((100, 100), 95, fill, 255, line)
    text = artist.choice("??!XMBKS&@☹⚠☐✖★❖♻☁⊘")
    artist.write(pen, (100, 100), text, 150, 0 if is_ringed and fill else 255)


def _emblem(artist, pen, fill, line):
    """A logo of nested or overlapping shapes."""
    corners, turn = artist.choice([3, 4, 4, 5, 6, 8, 40]), artist.choice([0, 0, 30, 45])
    pen.regular_polygon((100, 100, 95), corners, turn, fill, 255, line)
    for _ in range(artist.randint(1, 3)):
        circle = artist.choice([100, 70, 130]), artist.choice([100, 130]), artist.randint(15, 65)
        ink = 0 if fill else 255
        pen.regular_polygon(circle, artist.choice([corners, 3, 4]), turn, None, ink, line)


def _garment(artist, pen, fill, line):
    outline = artist.choice(list(GARMENTS.values()))[0](artist).outline
    pen.polygon([(20 + 1.6 * x, 1.6 * y) for x, y in outline], fill, 255, line // 2 + 1)


def _hanger(artist, pen, fill, line):
    pen.line([(100, 70), (100, 90), (10, 150), (190, 150), (100, 90)], 255, line, "curve")
    pen.arc((80, 30, 120, 72), 180, 90, 255, line)


def _bag(artist, pen, fill, line):
    pen.polygon([(40, 65), (160, 65), (175, 185), (25, 185)], fill, 255, line)
    pen.arc((65, 20, 135, 110), 180, 0, 255, line)
