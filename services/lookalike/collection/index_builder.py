"""Building indexes from the store: the first one at a start, and later compacted successors."""

import time
from copy import deepcopy
from dataclasses import dataclass, field

from lookalike.catalog.store import CatalogStore
from lookalike.index.approximate import SearchParams
from lookalike.index.graph import CancelCheck
from lookalike.index.index import Index, IndexData
from lookalike.index.snapshots import Snapshots

_BATCH = 256  # changes that are applied while queries wait
_TOLERATED_DEAD_ROWS = 1000  # or half as many as the live ones, if that is more
_UNSAVED_CHANGES = 1000  # or a twentieth of the products, if that is more; a start replays them
_UNSAVED_SECONDS = 3600


class DivergedError(Exception):
    """The store no longer has a write that the index applied, as after a restore."""


@dataclass
class IndexBuilder:
    store: CatalogStore
    empty: IndexData
    params: SearchParams
    snapshots: Snapshots
    check_cancelled: CancelCheck
    _saved: int = 0  # the change number of the last snapshot that was loaded, saved or attempted
    _saved_at: float = field(default_factory=time.monotonic)

    def advance(self, index: Index) -> bool:
        """Apply one batch of changes. Returns whether more may be waiting."""
        self.check_cancelled()
        changes, known_id = self.store.changes(index.data.change, _BATCH), index.data.write_id
        if not changes:
            self._require_known(known_id)
            return False
        # Old writes' ids are pruned, so a new index starts with the id of the latest write.
        write_id = self.store.write_id_for(changes[-1].number, known_id)
        kinds = self.store.attribute_kinds()
        self._require_known(known_id)
        index.apply(changes, kinds, write_id)
        index.forget_attributes_except({name for name, _ in kinds})
        return len(changes) == _BATCH

    def first(self) -> Index:
        """The latest snapshot with the changes since then, or else all that the store has."""
        data = self.snapshots.load(self.store.has_write)
        self._saved = data.change if data else 0
        return self._caught_up(data)

    def is_due(self, index: Index) -> bool:
        """Whether the index needs a successor: to be compacted, trained or only saved."""
        unsaved = index.data.change - self._saved
        return (
            _needs_rebuilding(index)
            or unsaved > max(_UNSAVED_CHANGES, len(index) / 20)
            or (unsaved > 0 and time.monotonic() > self._saved_at + _UNSAVED_SECONDS)
        )

    def successor(self, index: Index) -> Index | None:
        """A compact, trained and saved index to take this one's place, if one can be had now."""
        with self.snapshots.try_lock() as is_locked:
            if not is_locked:
                return None
            # Another process may have just made one.
            if saved := self.snapshots.load(self.store.has_write, max(self._saved, 1)):
                self._saved, self._saved_at = saved.change, time.monotonic()
                return self._caught_up(saved)
            if _is_sparse(index):
                data = self._caught_up(None).data
            else:
                with index.lock:
                    data = deepcopy(index.data)
            data.points.index_backlog(self.check_cancelled)
            self._saved, self._saved_at = data.change, time.monotonic()
            saved = self.snapshots.save(data)
        return self._caught_up(saved or data) if saved or _needs_rebuilding(index) else None

    def _caught_up(self, data: IndexData | None) -> Index:
        index = Index(data or deepcopy(self.empty), self.params)
        while self.advance(index):
            pass
        index.filters.evaluate(None)  # Otherwise the first query would pay for these.
        index.score_scale()
        return index

    def _require_known(self, write_id: str) -> None:
        if write_id and not self.store.has_write(write_id):
            raise DivergedError


def _is_sparse(index: Index) -> bool:
    return index.dead_rows > max(_TOLERATED_DEAD_ROWS, len(index) / 2)


def _needs_rebuilding(index: Index) -> bool:
    return _is_sparse(index) or index.points.backlog > 0
