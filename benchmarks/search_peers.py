"""faiss and Qdrant, each in every arrangement that might be its fastest for L1 top 10.

A builder keeps its index in a folder, and returns arrangements by name. An arrangement takes an
effort and a filter, and returns a function from a query to ten vectors' positions.
"""

import faiss
import numpy as np
import qdrant_edge as q

LINKS, BUILD_EFFORT = 32, 100


def faiss_arrangements(stock, folder):
    file, dimensions = folder / "faiss", stock.vectors.shape[1]
    if not file.exists():
        graph = faiss.IndexHNSWFlat(dimensions, LINKS, faiss.METRIC_L1)
        graph.hnsw.efConstruction = BUILD_EFFORT
        graph.add(stock.vectors)
        faiss.write_index(graph, str(file))
    flat = faiss.read_index(str(file))
    # The same graph over one-byte codes, which faiss compares by L2 only, then ranked by L1.
    coded = faiss.IndexHNSWSQ(dimensions, faiss.ScalarQuantizer.QT_8bit_uniform, LINKS)
    coded.train(stock.vectors[:100_000])
    coded.storage.add(stock.vectors)
    coded.hnsw, coded.ntotal = flat.hnsw, flat.ntotal

    def by_l1(effort, wanted):
        options = faiss.SearchParametersHNSW(efSearch=effort)
        return lambda query: flat.search(query[None], 10, params=options)[1][0]

    def by_codes(effort, wanted):
        options, count = faiss.SearchParametersHNSW(efSearch=effort), min(effort, 64)

        def search(query):
            found = coded.search(query[None], count, params=options)[1][0]
            return found[np.abs(stock.vectors[found] - query).sum(axis=1).argsort()[:10]]

        return search

    return {"faiss HNSW": by_l1, "faiss HNSW, 8-bit": by_codes}


def qdrant_arrangements(stock, folder):
    path, built = folder / "qdrant", folder / "qdrant.built"
    if not built.exists():
        _build_qdrant(stock, path)
        built.touch()
    shard = q.EdgeShard.load(str(path))

    def arrangement(acorn=False, **quantization):
        def tuned(effort, wanted):
            options = q.SearchParams(
                effort,
                quantization=q.QuantizationSearchParams(**quantization),
                acorn=q.AcornSearchParams(enable=acorn),
            )
            tests = [q.FieldCondition(name, q.MatchValue(value)) for name, value in wanted.items()]
            test = q.Filter(must=tests) if tests else None

            def search(query):
                nearest = q.Query.Nearest(query.tolist())
                request = q.SearchRequest(nearest, 10, filter=test, params=options)
                return [point.id for point in shard.search(request)]

            return search

        return tuned

    return {
        "Qdrant": arrangement(ignore=True),
        "Qdrant, 8-bit": arrangement(rescore=True, oversampling=3.0),
        "Qdrant, 8-bit, ACORN": arrangement(acorn=True, rescore=True, oversampling=3.0),
    }


def _build_qdrant(stock, path):
    """One segment in memory, with a payload index and extra links for each attribute."""
    path.mkdir()
    config = q.EdgeConfig(
        q.EdgeVectorParams(stock.vectors.shape[1], q.Distance.Manhattan),
        on_disk_payload=False,
        hnsw_config=q.HnswIndexConfig(LINKS, BUILD_EFFORT, 10_000, payload_m=16),
        quantization_config=q.ScalarQuantizationConfig(q.ScalarType.Int8, 0.999, True),
        optimizers=q.EdgeOptimizersConfig(default_segment_number=1, max_segment_size=2**24),
        wal_enabled=False,
    )
    shard = q.EdgeShard.create(str(path), config)
    for name in stock.attributes:
        shard.update(q.UpdateOperation.create_field_index(name, q.PayloadSchemaType.Keyword))
    for start in range(0, len(stock.vectors), 1000):
        rows = enumerate(stock.vectors[start : start + 1000].tolist(), start)
        points = [q.Point(n, vector, stock.attributes_of(n)) for n, vector in rows]
        shard.update(q.UpdateOperation.upsert_points(points))
    shard.optimize()
    shard.close()
