"""`released/` holds a `psvd` model that release 0.1.0 trained, with no fused graphs.

The id, vectors and clusters here are those that the same release gave. Never make it again.
"""

from pathlib import Path

import numpy as np

from lookalike.model.folder import open_model
from lookalike.offline import Catalog, OfflineModel

RELEASED = Path(__file__).with_name("released")
VECTORS = [[-0.932613, -1.257789, -0.211167], [-0.428281, -1.091086, -0.236625]]


def test_a_released_model_keeps_its_id_vectors_and_clusters():
    model, catalog = open_model(RELEASED / "model"), Catalog(RELEASED / "photos")
    assert model.id == "2d77043b2f8577ae"
    assert sum(cluster.size for cluster in model.clusters()) == 24
    done = OfflineModel(model).embed(catalog, list(catalog.photos()))
    np.testing.assert_allclose(done.vectors, VECTORS, atol=1e-5)
    assert done.clusters.tolist() == [0, 1]
