"""JSON Lines: one object a line."""

import json
from collections.abc import Iterator

from lookalike.errors import CatalogError
from lookalike.feeds.cells import typed_record
from lookalike.feeds.records import RawRecord
from lookalike.feeds.skipped import Skipped


def read_json_lines(lines: Iterator[tuple[int, str]], skipped: Skipped) -> Iterator[RawRecord]:
    is_first = True
    for number, line in lines:
        if not (text := line.strip()):
            continue
        if is_first and (text.startswith("[") or text == "{"):
            raise CatalogError("it is one JSON document; write one object a line (JSON Lines)")
        is_first = False
        place = f"line {number}"
        try:
            fields = json.loads(text)
            if "\\ud" in text.lower():
                json.dumps(fields, ensure_ascii=False).encode()  # Half a surrogate pair is no text.
        except json.JSONDecodeError as error:
            skipped.add(place, "", f"not valid JSON at column {error.colno}: {error.msg}")
        except RecursionError:
            skipped.add(place, "", "the JSON is nested too deeply")
        except ValueError as error:
            skipped.add(place, "", f"not valid JSON: {error}")
        else:
            if isinstance(fields, dict):
                yield typed_record(place, fields, skipped)
            else:
                skipped.add(place, "", "not a JSON object")
