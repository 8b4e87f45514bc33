"""Pictures that the network has not been trained on, and products that have them."""

import hashlib
from functools import cache

from PIL import Image, ImageDraw
from testbed.image_files import encoded

from lookalike.v1.catalog_pb2 import Product


@cache
def chart():
    pen = ImageDraw.Draw(picture := Image.new("RGB", (500, 400), "white"))
    for row in range(7):
        for column in range(5):
            x, y = 25 + 90 * column, 25 + 50 * row
            pen.rectangle((x, y, x + 90, y + 50), outline="black")
            pen.text((x + 25, y + 15), str(80 + 4 * row + column), "black", font_size=20)
    return encoded(picture, "PNG")


@cache
def placeholder():
    pen = ImageDraw.Draw(picture := Image.new("RGB", (400, 400), "#eeeeee"))
    pen.text((200, 200), "No image", "#999999", anchor="mm", font_size=44)
    return encoded(picture, "JPEG")


def swatch(colour):
    return encoded(Image.new("RGB", (60, 60), colour), "JPEG")


def item(key, *files, group="", **attributes):
    images = [{"data": data} for data in files]
    return Product(id=key, images=images, group_id=group, attributes=attributes)


def hash_of(data):
    return hashlib.sha256(data).hexdigest()
