"""Recognising image files by content, and opening them within limits."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pillow_heif
from PIL import Image, ImageFile, UnidentifiedImageError

from lookalike.errors import ImageError
from lookalike.images.geometry import Box
from lookalike.limits import ImageLimits

# Pillow knows many more, and some of those run outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP")

Image.init()
pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
# Oversized images get an error here, and damaged metadata is no reason to write to a server's log.
warnings.filterwarnings("ignore", module=r"PIL\.", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module=r"PIL\.", category=UserWarning)


@dataclass(frozen=True)
class EncodedImage:
    """An image file's bytes, and the part of the picture to embed if not all of it."""

    data: bytes
    crop: Box | None = None
    inspect: bool = False  # whether to find its `PictureKind` too, from the same decoding


def to_jpeg(picture: Image.Image, quality: int) -> bytes:
    picture.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def require_image(data: bytes) -> str:
    """The name of the format that the first bytes announce."""
    if not data:
        raise ImageError("the image is empty")
    for name in _FORMATS:
        accepts = Image.OPEN[name][1]
        if accepts and accepts(data[:16]) is True:
            return name
    markup = ", but a web page or SVG" if data[:64].lstrip().startswith(b"<") else ""
    raise ImageError(f"not a JPEG, PNG, WebP, AVIF, HEIC, GIF, TIFF or BMP image{markup}")


@contextmanager
def opened(data: bytes, limits: ImageLimits) -> Iterator[ImageFile.ImageFile]:
    """The image with only its header read. Any failure within the block becomes an ImageError."""
    limits.require_bytes(len(data))
    name = require_image(data)
    # Pillow's own guard stays on, since a GIF allocates while it opens, but must not undercut ours.
    if Image.MAX_IMAGE_PIXELS and limits.max_pixels > Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = limits.max_pixels
    too_many = f"more than the limit of {limits.max_pixels:,} pixels"
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > limits.max_pixels:
            raise ImageError(f"the image has {image.width}x{image.height} pixels, {too_many}")
        image.decodermaxblock = len(data)  # one call to the decoder, so one wait for the GIL
        yield image
    except ImageError:
        raise
    except Image.DecompressionBombError as error:
        raise ImageError(f"the image has {too_many}") from error
    except UnidentifiedImageError as error:
        raise ImageError(f"the {name} image is corrupt: its header cannot be read") from error
    except Exception as error:  # the decoders report bad bytes with a dozen unrelated types
        cause = str(error).strip() or type(error).__name__
        raise ImageError(f"the {name} image is corrupt: {cause}") from error
