"""`EmbeddingService` over gRPC."""

from lookalike.embedding.engine import EmbeddingEngine
from lookalike.errors import InvalidInputError, LookalikeError
from lookalike.limits import Limits, require_at_most
from lookalike.peers import Photo
from lookalike.rpc.conversions import box_from
from lookalike.rpc.status import to_message
from lookalike.v1 import embedding_pb2_grpc
from lookalike.v1.embedding_pb2 import EmbedRequest, EmbedResponse
from lookalike.vectors import require_model


class EmbeddingServicer(embedding_pb2_grpc.EmbeddingServiceServicer):
    def __init__(self, engine: EmbeddingEngine, limits: Limits) -> None:
        self._engine = engine
        self._limits = limits

    async def Embed(self, request: EmbedRequest, context: object) -> EmbedResponse:
        manifest = self._engine.manifest
        if request.model_id:
            require_model(request.model_id, manifest)
        require_at_most(len(request.images), self._limits.max_batch_size, "images in the batch")
        if request.crops and max(request.crops) >= len(request.images):
            raise InvalidInputError(f"there is a crop for image {max(request.crops)}, but no image")
        crops = {position: box_from(box) for position, box in request.crops.items()}
        photos = [Photo(data, crops.get(position)) for position, data in enumerate(request.images)]
        response = EmbedResponse(model_id=manifest.id)
        for result in await self._engine.embed(photos):
            if isinstance(result, LookalikeError):
                response.results.add(error=to_message(result))
            else:
                response.results.add(vector=result.tolist())
        return response
