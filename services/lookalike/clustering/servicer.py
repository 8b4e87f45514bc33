"""`ClusteringService` over gRPC."""

from lookalike.clustering.engine import ClusteringEngine
from lookalike.limits import Limits, require_at_most
from lookalike.v1 import clustering_pb2 as pb
from lookalike.v1 import clustering_pb2_grpc
from lookalike.vectors import checked_vector


class ClusteringServicer(clustering_pb2_grpc.ClusteringServiceServicer):
    def __init__(self, engine: ClusteringEngine, limits: Limits) -> None:
        self._engine = engine
        self._limits = limits

    async def Assign(self, request: pb.AssignRequest, context: object) -> pb.AssignResponse:
        manifest = self._engine.manifest
        require_at_most(len(request.vectors), self._limits.max_batch_size, "vectors in the batch")
        vectors = [checked_vector(v.values, v.model_id, manifest) for v in request.vectors]
        return pb.AssignResponse(
            model_id=manifest.id,
            assignments=[
                pb.Assignment(
                    cluster=int(row.argmax()), probabilities=row.tolist() if request.soft else ()
                )
                for row in await self._engine.probabilities(vectors)
            ],
        )

    async def ListClusters(
        self, request: pb.ListClustersRequest, context: object
    ) -> pb.ListClustersResponse:
        return pb.ListClustersResponse(
            model_id=self._engine.manifest.id,
            clusters=[
                pb.Cluster(
                    number=number,
                    size=cluster.size,
                    centroid=cluster.centroid,
                    typical_product_ids=cluster.typical_products,
                    traits=[pb.Trait(**trait.model_dump()) for trait in cluster.traits],
                )
                for number, cluster in enumerate(self._engine.clusters)
            ],
        )
