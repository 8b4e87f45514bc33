"""Size charts and pages of text: tables of figures, with or without a diagram beside them."""

from PIL import Image

from lookalike.tools.sample.garments import GARMENTS

_SIZES = ("XS", "S", "M", "L", "XL", "XXL", "3XL")


def chart(artist, photo=None):
    """`photo` may stand beside the table, as a model does in a guide to measuring."""
    paper, ink = artist.paper_and_ink()
    picture, pen = artist.page(paper, (1, 1, 0.7, 0.8, 1.33, 1.6, 2.2))
    width, height = picture.size
    margin = artist.uniform(0.01, 0.1)
    left, right, top, bottom = margin * width, (1 - margin) * width, margin * height, height * 0.96
    if artist.chance(0.7):
        size, is_banner = height * artist.uniform(0.03, 0.09), artist.chance(0.3)
        if is_banner:
            pen.rectangle((0, 0, width, top + 1.6 * size), ink)
        place = width / 2, top + size / 2
        artist.write(pen, place, artist.word(), size, paper if is_banner else ink, width * 0.9)
        top += 2 * size
    if artist.chance(0.45):
        share, is_beside = artist.uniform(0.3, 0.55), artist.chance(0.5)
        split = left + (right - left) * share if is_beside else top + (bottom - top) * share
        box = (left, top, split, bottom) if is_beside else (left, top, right, split)
        _diagram(artist, picture, pen, box, ink, photo)
        left, top = (split + 4, top) if is_beside else (left, split + 4)
    parts = artist.choice([1, 1, 1, 2, 2, 3])
    step = (bottom - top) / parts
    for part in range(parts):
        y, used = top + part * step, step * artist.uniform(0.45, 0.95)
        y += (step - used) * artist.choice([0, 0.5])
        draw = artist.pick([_table] * (2 if part else 7) + [_paragraph], [_table, _cards])
        draw(artist, pen, (left, y, right, y + used), paper, ink)
    if artist.chance(0.2):  # Shops pad a picture to the shape of their others.
        side = max(picture.size)
        padded = Image.new("RGB", (side, round(side * artist.uniform(1, 1.4))), "white")
        padded.paste(picture, ((side - width) // 2, (padded.height - height) // 2))
        return padded
    return picture


def _figure(artist):
    number = artist.randint(2, 120)
    return artist.choice([f"{number}", f"{number}-{number + 4}", f"{number}.5", f'{number}"'])


def _table(artist, pen, box, paper, ink):
    left, top, right, bottom = box
    columns = artist.randint(2, max(3, min(9, int((right - left) / 36))))
    rows = artist.randint(2, max(3, min(13, int((bottom - top) / 14))))
    across, down = (right - left) / columns, (bottom - top) / rows
    size = min(down * artist.uniform(0.3, 0.7), across / 3)
    rules = artist.choice(["grid", "grid", "rows", "none"])
    line = artist.choice([ink, _mixed(paper, ink, 0.3)])
    stripe = artist.choice([paper, _mixed(paper, artist.choice([ink, artist.colour()]), 0.15)])
    header = artist.choice([None, ink, artist.colour(value=(0.1, 0.8))])
    is_sideways, thickness = artist.chance(0.2), artist.choice([1, 1, 2])
    for row in range(rows):
        for column in range(columns):
            x, y = left + column * across, top + row * down
            is_filled = header and (row == 0 or (is_sideways and column == 0))
            fill = header if is_filled else stripe if row % 2 else paper
            edge = line if rules == "grid" else None
            pen.rectangle((x, y, x + across, y + down), fill, edge, thickness)
            text = _figure(artist) if column else _SIZES[row % len(_SIZES)]
            place, colour = (x + across / 2, y + down / 2), paper if is_filled else ink
            artist.write(pen, place, text if row else artist.word(), size, colour, across * 0.9)
        if rules == "rows":
            pen.line((left, y, right, y), line, thickness)


def _paragraph(artist, pen, box, paper, ink):
    left, top, right, bottom = box
    size = artist.randint(7, 16)
    for y in range(int(top), int(bottom), int(size * artist.uniform(1.3, 2.4))):
        text = " ".join(artist.word() for _ in range(9))
        length = int((right - left) / size * artist.uniform(0.9, 1.6))
        artist.write(pen, (left, y), text[:length], size, ink, anchor="la")


def _cards(artist, pen, box, paper, ink):
    left, top, right, bottom = box
    columns, rows = artist.randint(3, 5), artist.randint(2, 5)
    across, down = (right - left) / columns, (bottom - top) / rows
    fill = _mixed(paper, artist.colour(), 0.25)
    for number in range(columns * rows):
        x, y = left + number % columns * across, top + number // columns * down
        pen.rounded_rectangle((x, y, x + across * 0.92, y + down * 0.85), down / 4, fill)
        place, text = (x + across * 0.46, y + down * 0.42), _SIZES[number % len(_SIZES)]
        artist.write(pen, place, f"{text} {_figure(artist)}", down / 3, ink, across * 0.8)


def _diagram(artist, picture, pen, box, ink, photo):
    left, top, right, bottom = box
    zoom = min((right - left) / 100, (bottom - top) / 125)
    x0, y0 = (left + right) / 2 - 50 * zoom, (top + bottom) / 2 - 62 * zoom
    if photo and artist.chance(0.25):
        picture.paste(photo.resize((int(100 * zoom), int(125 * zoom))), (int(x0), int(y0)))
    else:
        cut = artist.choice(list(GARMENTS.values()))[0](artist)
        paths = [[(x0 + x * zoom, y0 + y * zoom) for x, y in p] for p in (cut.outline, *cut.seams)]
        pen.polygon(paths[0], artist.choice([None, None, artist.colour((0, 0.4))]), ink, 2)
        for path in paths[1:]:
            pen.line(path, ink)
    mark = artist.choice([ink, (220, 40, 40), artist.colour()])
    for letter in "ABC"[: artist.randint(1, 3)]:
        y = y0 + artist.uniform(20, 110) * zoom
        pen.line((x0 + 15 * zoom, y, x0 + 85 * zoom, y), mark, artist.randint(1, 2))
        artist.write(pen, (x0 + 92 * zoom, y), letter, 8 * zoom, mark)


def _mixed(first, second, share):
    return tuple(round(a + (b - a) * share) for a, b in zip(first, second, strict=True))
