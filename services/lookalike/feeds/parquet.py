"""Parquet tables, a batch of rows at a time."""

import gzip
from collections.abc import Iterator
from typing import IO

from lookalike.errors import CatalogError
from lookalike.feeds.cells import typed_record
from lookalike.feeds.records import RawRecord
from lookalike.feeds.skipped import Skipped


def read_parquet(stream: IO[bytes] | gzip.GzipFile, skipped: Skipped) -> Iterator[RawRecord]:
    import pyarrow as pa  # It is imported late, since it takes 50 MB.
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        columns = [name for name in table.schema_arrow.names if not name.startswith("__index_")]
        number = 0
        for batch in table.iter_batches(1024, columns=columns):
            # As a Python float, a 32-bit 19.99 would be 19.9899997, and fail `price >= 19.99`.
            for index, field in enumerate(batch.schema):
                if pa.types.is_float32(field.type):
                    widened = batch[index].cast(pa.string()).cast(pa.float64())
                    batch = batch.set_column(index, field.name, widened)
            for fields in batch.to_pylist(maps_as_pydicts="lossy"):
                number += 1
                yield typed_record(f"row {number}", fields, skipped)
    except (pa.ArrowException, ValueError) as error:
        raise CatalogError(f"it cannot be read as Parquet: {error}") from error
