"""The `.npz` file of `lookalike embed`, written without holding the vectors in memory."""

import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from lookalike.offline.model import Embedded
from lookalike.outputs import replacing
from lookalike.vectors import to_bytes


def write_archive(path: Path, parts: Iterable[Embedded]) -> int:
    """The file appears whole or not at all. Returns its number of rows."""
    ids: list[str] = []
    clusters = []
    with replacing(path) as draft, draft.with_name("vectors").open("w+b") as vectors:
        for part in parts:
            ids += [photo.product_id for photo in part.photos]
            clusters.append(part.clusters)
            vectors.write(to_bytes(part.vectors))
        shape = len(ids), part.vectors.shape[1]
        np.savez(draft, ids=np.array(ids), clusters=np.concatenate(clusters))
        with (
            zipfile.ZipFile(draft, "a") as archive,
            archive.open("vectors.npy", "w", force_zip64=True) as entry,
        ):
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            npy.write_array_header_1_0(entry, header)
            vectors.seek(0)
            shutil.copyfileobj(vectors, entry)
    return len(ids)
