"""`EmbeddingService` over gRPC."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import tenacity

from lookalike.client.status import to_message
from lookalike.embedding.engine import EmbeddingEngine
from lookalike.errors import InvalidInputError, LookalikeError, OverloadedError
from lookalike.images import EncodedImage
from lookalike.limits import Limits, require_at_most
from lookalike.model.engine_cache import EngineCache
from lookalike.transport.conversions import KINDS, box_from
from lookalike.v1 import embedding_pb2_grpc
from lookalike.v1.embedding_pb2 import EmbedRequest, EmbedResponse

_BATCHES_AHEAD = 2  # A stream embeds this many more while the caller waits for an earlier one.


class EmbeddingServicer(embedding_pb2_grpc.EmbeddingServiceServicer):
    def __init__(self, engines: EngineCache[EmbeddingEngine], limits: Limits) -> None:
        self._engines = engines
        self._limits = limits

    async def Embed(self, request: EmbedRequest, context: Any) -> EmbedResponse:
        require_at_most(len(request.images), self._limits.max_batch_size, "images in the batch")
        if request.crops and max(request.crops) >= len(request.images):
            raise InvalidInputError(f"there is a crop for image {max(request.crops)}, but no image")
        crops = {n: box_from(box) for n, box in request.crops.items()}
        if crops and request.inspect:
            raise InvalidInputError("only whole images are inspected; give no crops with `inspect`")
        photos = [
            EncodedImage(data, crops.get(n), request.inspect)
            for n, data in enumerate(request.images)
        ]
        response = EmbedResponse(model_id=request.model_id or self._engines.default_id)
        async with self._engines.use(response.model_id) as engine:
            results = await engine.embed(photos)
        for result in results:
            if isinstance(result, LookalikeError):
                response.results.add(error=to_message(result))
            else:
                response.results.add(vector=result.vector.tolist(), kind=KINDS.get(result.kind))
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
                    ahead.put_nowait(asyncio.create_task(self._embed_or_wait(request, context)))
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
                    task.exception()  # Otherwise asyncio would log it.

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(OverloadedError), wait=tenacity.wait_fixed(0.05)
    )
    async def _embed_or_wait(self, request: EmbedRequest, context: Any) -> EmbedResponse:
        """A full queue applies backpressure to a stream, where it would fail a single call."""
        return await self.Embed(request, context)
