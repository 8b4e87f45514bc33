"""Which products a catalog listed when it was imported before, and where their photos came from.

Unlike `--sync`, this tells a product that has left the catalog from one that another source wrote.
"""

from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter

from lookalike.client import Client
from lookalike.client.retries import with_retries
from lookalike.errors import CatalogError
from lookalike.feeds import FeedProduct, Listing
from lookalike.ingest.changes import origin_mark
from lookalike.ingest.ownership import Ownership
from lookalike.ingest.sync import Removal
from lookalike.storage.outputs import replacing

_JSON = TypeAdapter(dict[str, list[str]])
_FEW = 20  # So many products may leave a catalog at once, however small it is.


class History:
    def __init__(self, file: Path) -> None:
        self._file = file
        try:
            self._origins = _JSON.validate_json(file.read_bytes()) if file.exists() else {}
        except ValueError as error:
            advice = "delete it, and use `ingest --sync` once"
            raise CatalogError(f"{file} is damaged; {advice}") from error
        self._earlier_size = len(self._origins)

    def record(self, products: Iterable[FeedProduct]) -> None:
        """Call it before the import, which may stop half-way."""
        self._save(self._origins | {p.id: list(map(origin_mark, p.photos)) for p in products})

    def plan_removal(
        self, client: Client, listing: Listing, ownership: Ownership, batch_size: int
    ) -> Removal:
        """A product that another source has since given other photos is left to that source."""
        gone = [key for key in self._origins if key not in listing]
        removal = Removal(self._earlier_size, "this import", _FEW)
        for start in range(0, len(gone), batch_size):
            for stored in with_retries(client.batch_get, gone[start : start + batch_size]).products:
                marks = self._origins[stored.id]
                is_ours = any(mark in image.source for image in stored.images for mark in marks)
                if is_ours and ownership.has_listed(stored):
                    removal.add(stored, ownership)
        return removal

    def forget_unlisted(self, listing: Listing) -> None:
        self._save({key: marks for key, marks in self._origins.items() if key in listing})

    def _save(self, origins: dict[str, list[str]]) -> None:
        self._origins = origins
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._file) as partial:
            partial.write_bytes(_JSON.dump_json(origins))
