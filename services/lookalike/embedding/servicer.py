"""`EmbeddingService` over gRPC."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from lookalike.embedding.engine import EmbeddingEngine
from lookalike.errors import InvalidInputError, LookalikeError, OverloadedError
from lookalike.limits import Limits, require_at_most
from lookalike.model.engines import Engines
from lookalike.peers import Photo
from lookalike.rpc.conversions import box_from
from lookalike.rpc.status import to_message
from lookalike.v1 import embedding_pb2_grpc
from lookalike.v1.embedding_pb2 import EmbedRequest, EmbedResponse

_BATCHES_AHEAD = 2  # of a stream, embedded while the caller waits for an earlier one
_PAUSE_SECONDS = 0.05


class EmbeddingServicer(embedding_pb2_grpc.EmbeddingServiceServicer):
    def __init__(self, engines: Engines[EmbeddingEngine], limits: Limits) -> None:
        self._engines = engines
        self._limits = limits

    async def Embed(self, request: EmbedRequest, context: Any) -> EmbedResponse:
        require_at_most(len(request.images), self._limits.max_batch_size, "images in the batch")
        if request.crops and max(request.crops) >= len(request.images):
            raise InvalidInputError(f"there is a crop for image {max(request.crops)}, but no image")
        crops = {position: box_from(box) for position, box in request.crops.items()}
        photos = [Photo(data, crops.get(position)) for position, data in enumerate(request.images)]
        response = EmbedResponse(model_id=request.model_id or self._engines.default_id)
        for result in await self._engines.run(response.model_id, lambda e: e.embed(photos)):
            if isinstance(result, LookalikeError):
                response.results.add(error=to_message(result))
            else:
                response.results.add(vector=result.tolist())
        return response

    async def EmbedStream(  # type: ignore[override]
        self, requests: AsyncIterator[EmbedRequest], context: Any
    ) -> None:
        model_id = self._engines.default_id  # for the whole stream, even if a rollout ends in it
        ahead: asyncio.Queue[asyncio.Future[EmbedResponse] | None] = asyncio.Queue()
        room = asyncio.Semaphore(1 + _BATCHES_AHEAD)

        async def read() -> None:
            try:
                async for request in requests:
                    await room.acquire()
                    request.model_id = request.model_id or model_id
                    ahead.put_nowait(asyncio.create_task(self._patiently(request, context)))
            finally:
                ahead.put_nowait(None)

        # Only this task writes or fails: an abort beside a write in flight never arrives.
        reader = asyncio.create_task(read())
        try:
            while batch := await ahead.get():
                await context.write(await batch)
                room.release()
            await reader
        finally:
            unanswered = [ahead.get_nowait() for _ in range(ahead.qsize())]
            for task in filter(None, [reader, *unanswered]):
                if not task.cancel() and not task.cancelled():
                    task.exception()  # or asyncio would log it

    async def _patiently(self, request: EmbedRequest, context: Any) -> EmbedResponse:
        """A full queue slows a stream down, where it would fail a single call."""
        while True:
            try:
                return await self.Embed(request, context)
            except OverloadedError:
                await asyncio.sleep(_PAUSE_SECONDS)
