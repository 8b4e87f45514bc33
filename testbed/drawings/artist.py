"""What all drawings share: a seeded choice of fonts, words and colours, and saving as shops do."""

import colorsys
import random
import zlib
from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from testbed.image_files import encoded

WHITE = (255, 255, 255)
_FONTS = {False: "DejaVuS*.ttf", True: "Liberation*.ttf"}  # by whether they are held out
_WORDS = {
    False: "Size|Size guide|Chest|Waist|Hips|Inseam|Sleeve|How to measure|Größe|Brustumfang|Taille|"
    "Guide des tailles|Tour de poitrine|Размер|Обхват груди|Machine wash at 30°|cm|inches|EU|US",
    True: "Talla|Guía de tallas|Cintura|Cadera|Taglia|Lunghezza|Maattabel|Borstomvang|Rozmiar|"
    "Obwód bioder|Storlek|Μέγεθος|Στήθος|Beden tablosu|UK|IT|mm",
}
_APOLOGIES = {
    False: "No image|No image available|Image coming soon|Photo not found|Kein Bild vorhanden|"
    "Image non disponible|Нет фото|Coming soon|600 x 800|Placeholder|Northwind|Awaiting photo|N/A",
    True: "Sin imagen|Imagen no disponible|Foto in arrivo|Geen afbeelding|Brak zdjęcia|Bild saknas|"
    "Χωρίς εικόνα|Resim yok|Sorry, we have no picture of this yet|Maison Aubry",
}


def is_held_out(file_name):
    """A third of the photos. Luma's views and colours of one style begin alike, and go together."""
    return zlib.crc32(file_name.split("-" if "_" in file_name else ".")[0].encode()) % 3 == 0


@cache
def _font_files(held_out):
    return sorted(Path("/usr/share/fonts").rglob(_FONTS[held_out]))


@cache
def _font(file, size):
    if file is None:
        return ImageFont.load_default(size)
    return ImageFont.truetype(file, size, layout_engine=ImageFont.Layout.BASIC)


class Artist(random.Random):
    def __init__(self, seed, held_out=False):
        super().__init__(seed)
        self.is_held_out = held_out
        self._font_file = None

    def chance(self, share):
        return self.random() < share

    def pick(self, usual, held_out):
        """One of the usual choices or, for half of a held-out artist's pictures, of the others."""
        return self.choice(held_out if self.is_held_out and self.chance(0.5) else usual)

    def colour(self, saturation=(0, 0.9), value=(0.05, 1)):
        rgb = colorsys.hsv_to_rgb(self.random(), self.uniform(*saturation), self.uniform(*value))
        return tuple(round(255 * level) for level in rgb)

    def paper_and_ink(self):
        grey = (self.randint(195, 250),) * 3
        paper = self.choice([WHITE, WHITE, grey, self.colour((0, 0.2), (0.85, 1))])
        if self.chance(0.15):
            return self.colour(value=(0, 0.7)), (self.randint(215, 255),) * 3
        pale = (min(paper) - self.randint(25, 90),) * 3
        return paper, self.choice([(self.randint(0, 90),) * 3, pale, self.colour(value=(0.2, 0.8))])

    def page(self, paper, aspects=(1, 1, 0.8, 0.75, 0.67, 1.33)):
        """An empty picture and its pen. Each page has a font of its own."""
        self._font_file = self.choice([*_font_files(self.is_held_out), None])
        side, aspect = self.randint(260, 480), self.choice(aspects)
        picture = Image.new("RGB", (round(side * aspect**0.5), round(side / aspect**0.5)), paper)
        return picture, ImageDraw.Draw(picture)

    def write(self, pen, place, text, size, ink, room=10_000, anchor="mm"):
        """The text is made smaller if it would be wider than `room`."""
        width = _font(self._font_file, 20).getlength(text.partition("\n")[0]) / 20
        font = _font(self._font_file, max(4, int(min(size, room / max(width, 0.1)))))
        pen.text(place, text, ink, font, anchor, align="center")

    def word(self):
        word = self.choice(_WORDS[self.is_held_out].split("|"))
        return word.upper() if self.chance(0.3) else word

    def apology(self):
        text = self.choice(_APOLOGIES[self.is_held_out].split("|"))
        return text.upper() if self.chance(0.4) else text

    def saved(self, picture, sides=(150, 700)):
        """The picture as a file, with a longer side between those bounds."""
        scale = self.uniform(*sides) / max(picture.size)
        size = [max(2, round(side * scale)) for side in picture.size]
        picture = picture.resize(size, Image.Resampling.BILINEAR)
        if self.chance(0.2):
            return encoded(picture, "PNG", compress_level=0)
        return encoded(picture, "JPEG", quality=self.randint(45, 95))
