"""How soon each page of the console appears in Chromium, with `small` and its photos loaded.

python -m benchmarks.console WORK
"""

import csv
import shutil
import time
from pathlib import Path

import numpy as np
from benchmarks.harness import arguments, data, served
from playwright.sync_api import Browser, sync_playwright
from testbed.servers import Command

from lookalike import Client
from lookalike.v1.catalog_pb2 import Product

RUNS = 5
# Milliseconds from `start` to the first frame with the page's data in it, and to the first frame
# in which every photo within the window has loaded too.
WATCH = """
window.watch = (start) => new Promise((resolve) => {
  let appeared;
  const afterPaint = () => requestAnimationFrame(() => setTimeout(frame));
  const frame = () => {
    const main = document.querySelector("main");
    if (main?.querySelector("h1") && !main.querySelector("[aria-busy=true]")) {
      appeared ??= performance.now() - start;
      const seen = [...main.querySelectorAll("img")].filter(
        (image) => !image.complete && image.getBoundingClientRect().top < innerHeight);
      if (!seen.length) return resolve([appeared, performance.now() - start]);
    }
    afterPaint();
  };
  afterPaint();
});
window.opened = watch(0);
"""
CLICK = """(address) => {
  const link = Object.assign(document.createElement("a"), { href: address });
  document.body.append(link);
  const start = performance.now();
  link.click();
  return watch(start);
}"""


def fill(client: Client, table: Path, ids: list[str], vectors: np.ndarray) -> None:
    with table.open(newline="") as file:
        rows = {row.pop("id"): row for row in csv.DictReader(file)}
    info = client.info()

    def product(n: int) -> Product:
        photo = (table.parent / rows[ids[n]].pop("image")).read_bytes()
        vector = {"values": vectors[n].tolist(), "model_id": info.model_id}
        return Product(
            id=ids[n], images=[{"data": photo, "vector": vector}], attributes=rows[ids[n]]
        )

    for start in range(info.products, len(ids), size := info.limits.batch_size):
        client.upsert(map(product, range(start, min(start + size, len(ids)))))


def measure(browser: Browser, console: str, address: str, by_click: bool) -> list[float]:
    """Each in a new profile, so that no photo is ever in the browser's cache."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.add_init_script(WATCH)
        page.goto(f"{console}healthz")  # starts the tab's process, which a user's tab has
        page.goto(console + ("photo" if by_click else address))
        opened = page.evaluate("opened")
        return page.evaluate(CLICK, console + address) if by_click else opened


def time_pages(console: str, ids: list[str]) -> None:
    random = np.random.default_rng(0)
    pages = {
        "catalog": lambda: "",
        "look-alikes": lambda: f"similar?id={random.choice(ids)}",
        "filtered": lambda: f"similar?id={random.choice(ids)}&where=colour%3DRed&diversity=0.3",
        "clusters": lambda: "clusters",
        "one cluster": lambda: f"cluster?cluster={random.integers(8)}",
        "map": lambda: f"map?seed={random.integers(2**30)}",  # never one that is laid out already
        "duplicates": lambda: "duplicates",
        "status": lambda: "status",
    }
    print(f"{'median ms':14}{'click: data':>14}{'photos':>8}{'first visit: data':>20}{'photos':>8}")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, address in pages.items():
            clicked, first = (
                np.median([measure(browser, console, address(), by_click) for _ in range(RUNS)], 0)
                for by_click in (True, False)
            )
            print(
                f"{name:14}{clicked[0]:14.0f}{clicked[1]:8.0f}{first[0]:20.0f}{first[1]:8.0f}",
                flush=True,
            )


def main() -> None:
    work = arguments(__doc__).work
    saved, table = np.load(work / "fast-small.npz"), data("small", "catalog.csv")
    ids = saved["ids"].tolist()
    with (
        served(work, "home-small") as (server, client, _),
        Command("console", "--target", server.target, "--port=0") as console,
    ):
        if client.info().products < len(ids):
            fill(client, table, ids, saved["vectors"])
        while client.info().graph_backlog:
            time.sleep(0.2)
        time_pages(console.line_with("Console: ").split()[-1], ids)


if __name__ == "__main__":
    main()
