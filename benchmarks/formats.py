"""Compare the decoder with libvips on every image under $LOOKALIKE_DATA/formats.

python -m benchmarks.formats [SHEET.png]

Needs `vips`, and for three files ImageMagick's `convert` and `avifdec` (Debian: libvips-tools,
imagemagick, libavif-bin). The sheet shows each image twice: ours, then the reference.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from lookalike.feeds import Skipped, fetch_photos, read_photos
from lookalike.images import decode, prepare
from lookalike.model.manifest import Preprocessing

TOLERANCE = 3.0  # mean absolute difference, in levels of 255
SMALL = Preprocessing(width=96, height=128)
CELL, COLUMNS = 72, 12


def reference(file: str, scratch: Path) -> Image.Image:
    """The first frame, upright, in sRGB, 8 bits deep and on white."""
    step, result = str(scratch / "step.v"), str(scratch / "result.png")
    whole = ["100000", "--height=100000", "--size=down"]
    if file.endswith(".avifs"):  # libvips reads no AVIF animations
        run("avifdec", file, str(scratch / "frame.png"))
        file = str(scratch / "frame.png")
    header = run("vipsheader", "-a", file)
    if "icc-profile-data" in header:
        whole += ["--export-profile=srgb", "--intent=perceptual"]
    if "interpretation: cmyk" in header and "icc-profile-data" not in header:
        # libvips would assume a printing press's profile, where the file names none.
        run("convert", file, "-colorspace", "sRGB", result)
    else:
        run("vips", "thumbnail", file, step, *whole)
        run("vips", "colourspace", step, f"{result}[strip]", "srgb")
    picture = Image.open(result).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


def run(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True).stdout.decode(errors="replace")


def difference(ours: Image.Image | np.ndarray, theirs: Image.Image) -> float:
    a, b = np.asarray(ours, dtype=float), np.asarray(theirs, dtype=float)
    return float(np.abs(a - b).mean()) if a.shape == b.shape else float("inf")


def contact_sheet(pairs: list[tuple[str, Image.Image, Image.Image]]) -> Image.Image:
    width, height = 2 * CELL + 8, CELL + 14
    sheet = Image.new("RGB", (COLUMNS * width, -(-len(pairs) // COLUMNS) * height), "lightgrey")
    for number, (name, *pictures) in enumerate(pairs):
        x, y = number % COLUMNS * width, number // COLUMNS * height
        ImageDraw.Draw(sheet).text((x, y + CELL), name[:26], "black")
        for side, picture in enumerate(pictures):
            sheet.paste(ImageOps.contain(picture, (CELL - 1, CELL)), (x + side * CELL, y))
    return sheet


def main() -> None:
    skipped, pairs, differences = Skipped(), [], []
    photos = read_photos(Path(os.environ["LOOKALIKE_DATA"], "formats"), skipped)
    with tempfile.TemporaryDirectory() as scratch:
        for photo, data in fetch_photos(photos, skipped):
            try:
                theirs = reference(photo.source, Path(scratch))
            except subprocess.CalledProcessError as error:
                skipped.add_photo(photo, f"no reference: {error.stderr.decode()}")
                continue
            ours = decode(data)
            shrunk = theirs.resize((SMALL.width, SMALL.height), Image.Resampling.BILINEAR)
            worst = max(difference(ours, theirs), difference(prepare(data, SMALL), shrunk))
            differences.append((worst, photo.place))
            pairs.append((Path(photo.source).name, ours, theirs))
    skipped.show()
    if sys.argv[1:]:
        contact_sheet(pairs).save(sys.argv[1])
    for worst, name in sorted(differences, reverse=True)[:10]:
        print(f"{worst:7.2f}  {name}")
    agreeing = sum(worst <= TOLERANCE for worst, _ in differences)
    print(f"{agreeing} of {len(pairs) + len(skipped)} are within {TOLERANCE} levels")
    sys.exit(agreeing != len(pairs) + len(skipped))


if __name__ == "__main__":
    main()
