"""`make demo`: train, serve, ingest, recommend and show the console, on $CATALOG or a sample."""

import asyncio
import hashlib
import os
import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from lookalike import Client
from lookalike.console.server import running_console
from lookalike.console.settings import ConsoleSettings
from lookalike.errors import LookalikeError, UnavailableError
from lookalike.feeds import Skipped, read_photos
from lookalike.images import decode
from lookalike.server.process import stop_signal
from lookalike.tools.sample import draw_catalog
from lookalike.v1.catalog_pb2 import Product

STATE = Path(".demo")
COMMAND = [sys.executable, "-m", "lookalike"]
START_WITHIN = 180  # seconds; the first start compiles the search kernels
SHOWN, TILE = 6, 160


def main() -> None:
    # Settings meant for a real server must not point the demo at a real store.
    for name in [name for name in os.environ if name.startswith("LOOKALIKE_")]:
        if name != "LOOKALIKE_TRAINING_CACHE":
            del os.environ[name]
    catalog = STATE / "sample/catalog.csv"
    if chosen := os.environ.get("CATALOG"):
        catalog = Path(chosen).expanduser()
    elif not catalog.exists():
        draw_catalog(catalog.parent)
    state = STATE / catalog_key(catalog)
    model, home, vectors = state / "model", state / "home", state / "vectors.npz"
    state.mkdir(parents=True, exist_ok=True)
    if not model.exists():
        run("train", catalog, "--out", model, "--vectors", vectors)
    with serving(model, home, state / "server.log") as client:
        target = ("--target", client.target)
        run("ingest", catalog, *(("--vectors", vectors) if vectors.exists() else ()), *target)
        products = list(islice(filter(main_hash, client.products()), 1000))
        queries = products[:: max(1, len(products) // SHOWN)][:SHOWN]
        run("recommend", "--id", queries[0].id, "-n", "5", *target)
        # Mirrored and compressed again, it is a photo that the server has never seen.
        photo = state / "photo.jpg"
        ImageOps.mirror(picture(client, main_hash(queries[-1]), 800)).save(photo)
        run("recommend", "--image", photo, "-n", "5", *target)
        contact_sheet(client, queries).save(state / "lookalikes.png")
        print(f"\nSee some products beside their look-alikes in {state / 'lookalikes.png'}")
        asyncio.run(show_console(client.target))
    again = [".venv/bin/lookalike", "up", catalog, "--model", model, "--home", home]
    print(f"\nTo serve it again, with the console: {shlex.join(map(str, again))}")


async def show_console(target: str) -> None:
    stop = stop_signal()
    async with running_console(ConsoleSettings(target), "--port") as address:
        print(f"Console: {address}", flush=True)
        if is_watched():
            print("It stays up until you press Ctrl-C.", flush=True)
            await stop.wait()
        else:
            print("Nobody is at a terminal, so the demo stops it now.")


def is_watched() -> bool:
    """Whether a Ctrl-C could end the demo: not in a pipe, in the background or in CI."""
    try:
        in_front = sys.stdout.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return False
    return in_front and not os.environ.get("CI")


def catalog_key(catalog: Path) -> str:
    """Other products or other photos get their own model and store."""
    digest = hashlib.sha256()
    for photo in read_photos(catalog, Skipped()):
        digest.update(ascii((photo.product_id, photo.source)).encode())
        with suppress(OSError):  # a URL, or a missing file, which training will report
            status = Path(photo.source).stat()
            digest.update(f"{status.st_size} {status.st_mtime_ns}".encode())
    return digest.hexdigest()[:12]


def announce(*arguments: str | Path) -> list[str]:
    words = [str(argument) for argument in arguments]
    print(f"\n$ lookalike {shlex.join(words)}", flush=True)
    return COMMAND + words


def run(*arguments: str | Path) -> None:
    if status := subprocess.run(announce(*arguments)).returncode:
        sys.exit(status)


@contextmanager
def serving(model: Path, home: Path, log: Path) -> Iterator[Client]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = announce("serve", "--model", model, "--home", home, "--port", str(port))
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as server,
        Client(f"127.0.0.1:{port}") as client,
    ):
        try:
            deadline = time.monotonic() + START_WITHIN
            while not answers(client):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"The server did not start:\n{log.read_text()}")
                time.sleep(0.2)
            yield client
        finally:
            server.terminate()


def answers(client: Client) -> bool:
    try:
        client.info()
    except UnavailableError:
        return False
    return True


def main_hash(product: Product) -> str:
    """That of its first image that is not set aside as junk, if it has one."""
    return next((image.hash for image in product.images if not image.junk), "")


def picture(client: Client, image_hash: str, size: int) -> Image.Image:
    return decode(client.image(image_hash, thumbnail_size=size).data)


def contact_sheet(client: Client, queries: list[Product]) -> Image.Image:
    """A row for each product: its photo, a line, and its look-alikes."""
    sheet = Image.new("RGB", ((SHOWN + 1) * TILE, len(queries) * TILE), "white")
    for row, product in enumerate(queries):
        results = client.recommend(product.id, page_size=SHOWN).results
        hashes = [main_hash(product), *(result.image_hash for result in results)]
        for column, image_hash in enumerate(hashes):
            tile = ImageOps.pad(picture(client, image_hash, TILE), (TILE - 8,) * 2, color="white")
            sheet.paste(tile, (column * TILE + 4, row * TILE + 4))
    ImageDraw.Draw(sheet).line((TILE, 0, TILE, sheet.height), "grey", width=2)
    return sheet


if __name__ == "__main__":
    try:
        main()
    except LookalikeError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
