"""Processor time and peak memory of the readers, on the table of $LOOKALIKE_DATA/small repeated.

python -m benchmarks.feed_reading [ROWS]
"""

import csv
import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from xml.sax.saxutils import escape

from lookalike.feeds import Skipped, open_catalog


def rows(count: int) -> Iterator[dict[str, str]]:
    with Path(os.environ["LOOKALIKE_DATA"], "small/catalog.csv").open(encoding="utf-8") as table:
        for number, row in enumerate(islice(cycle(csv.DictReader(table)), count)):
            image = f"https://images.example/{number}.jpg"
            yield row | {"id": str(number), "image": image, "price": f"{number % 20000 / 100:.2f}"}


def write_feeds(folder: Path, count: int) -> None:
    import pyarrow.csv
    import pyarrow.parquet

    with (
        (folder / "plain.csv").open("w", encoding="utf-8", newline="") as table,
        (folder / "plain.jsonl").open("w", encoding="utf-8") as lines,
        (folder / "merchant.xml").open("w", encoding="utf-8") as feed,
    ):
        writer = csv.writer(table)
        writer.writerow(next(rows(1)))
        feed.write('<rss xmlns:g="http://base.google.com/ns/1.0"><channel>\n')
        for row in rows(count):
            writer.writerow(row.values())
            lines.write(json.dumps(row) + "\n")
            row["image_link"] = row.pop("image")
            fields = "".join(f"<g:{name}>{escape(text)}</g:{name}>" for name, text in row.items())
            feed.write(f"<item>{fields}</item>\n")
        feed.write("</channel></rss>")
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(table.name), folder / "plain.parquet")


def write_exports(folder: Path, count: int) -> None:
    """A workbook, and a WooCommerce export with four variations to a parent."""
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(list(next(rows(1))))
    with (folder / "woocommerce.csv").open("w", encoding="utf-8", newline="") as table:
        writer = csv.writer(table)
        names = (
            "ID,Type,Parent,Images,Regular price,Categories,Attribute 1 name,Attribute 1 value(s)"
        )
        writer.writerow(names.split(","))
        for number, row in enumerate(rows(count)):
            sheet.append(list(row.values()))
            parent, size = divmod(number, 4)
            if not size:
                writer.writerow([f"g{parent}", "variable", "", "", "", "Men > Tops, New", "", ""])
            own = row["image"], row["price"], "", "Size", 38 + size
            writer.writerow([row["id"], "variation", f"id:g{parent}", *own])
    book.save(folder / "plain.xlsx")


def measure(file: Path) -> str:
    started, skipped = time.process_time(), Skipped()
    with open_catalog(file, skipped) as listing:
        count = sum(1 for _ in listing.products())
    seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{file.name:16} {count:,} products, {len(skipped)} bad: {seconds:.1f} s, {peak:.0f} MiB"


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        # A fresh process for each step, so that each has its own peak.
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        count = int(sys.argv[1]) if sys.argv[1:] else 440_000
        for write in (write_feeds, write_exports):
            pool.submit(write, Path(scratch), count).result()
        for line in pool.map(measure, sorted(Path(scratch).iterdir())):
            print(line, flush=True)


if __name__ == "__main__":
    main()
