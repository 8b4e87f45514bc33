"""`ClusteringService` over gRPC."""

from lookalike.clustering.engine import ClusteringEngine
from lookalike.limits import Limits, require_at_most
from lookalike.model.engines import Engines
from lookalike.v1 import clustering_pb2 as pb
from lookalike.v1 import clustering_pb2_grpc
from lookalike.vectors import checked_vector


class ClusteringServicer(clustering_pb2_grpc.ClusteringServiceServicer):
    def __init__(self, engines: Engines[ClusteringEngine], limits: Limits) -> None:
        self._engines = engines
        self._limits = limits

    async def Assign(self, request: pb.AssignRequest, context: object) -> pb.AssignResponse:
        require_at_most(len(request.vectors), self._limits.max_batch_size, "vectors in the batch")

        async def assign(engine: ClusteringEngine) -> pb.AssignResponse:
            manifest = engine.manifest
            vectors = [checked_vector(v.values, v.model_id, manifest) for v in request.vectors]
            return pb.AssignResponse(
                model_id=manifest.id,
                assignments=[
                    pb.Assignment(
                        cluster=int(row.argmax()),
                        probabilities=row.tolist() if request.soft else (),
                    )
                    for row in await engine.probabilities(vectors)
                ],
            )

        model_id = request.vectors[0].model_id if request.vectors else ""
        return await self._engines.run(model_id, assign)

    async def ListClusters(
        self, request: pb.ListClustersRequest, context: object
    ) -> pb.ListClustersResponse:
        return await self._engines.run(request.model_id, _describe)


async def _describe(engine: ClusteringEngine) -> pb.ListClustersResponse:
    return pb.ListClustersResponse(
        model_id=engine.manifest.id,
        clusters=[
            pb.Cluster(
                number=number,
                size=cluster.size,
                centroid=cluster.centroid,
                typical_product_ids=cluster.typical_products,
                traits=[pb.Trait(**trait.model_dump()) for trait in cluster.traits],
            )
            for number, cluster in enumerate(engine.clusters)
        ],
    )
