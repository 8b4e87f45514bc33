"""`SearchService` over gRPC."""

import asyncio

from lookalike.client.status import to_message
from lookalike.collection.collection import Collection
from lookalike.collection.manager import CollectionManager
from lookalike.errors import LookalikeError
from lookalike.limits import Limits, require_at_most
from lookalike.search.answer_cache import AnswerCache
from lookalike.search.recommender import recommend
from lookalike.search.response_budget import ResponseBudget, ResponseBudgets
from lookalike.transport.search_requests import DEFAULT_PAGE_SIZE, query_from, wants_details
from lookalike.v1 import search_pb2 as pb
from lookalike.v1 import search_pb2_grpc

_BATCH_CONCURRENCY = 8  # A batch runs this many queries at once, so other calls get turns.
_DEFAULT_SAMPLE = 100
_REPEATED = ("product_id", "examples")  # Photos and vectors are seldom asked about twice.


class SearchServicer(search_pb2_grpc.SearchServiceServicer):
    def __init__(self, collections: CollectionManager, limits: Limits, cache_bytes: int) -> None:
        self._collections = collections
        self._limits = limits
        self._budgets = ResponseBudgets(limits.max_response_bytes)
        self._answers = AnswerCache(cache_bytes) if cache_bytes else None

    async def Recommend(
        self, request: pb.RecommendRequest, context: object
    ) -> pb.RecommendResponse:
        collection = self._collections.for_search()
        if not self._answers or request.WhichOneof("query") not in _REPEATED:
            return await self._response(collection, request)
        key = request.SerializeToString(), collection.index.version
        if known := self._answers.get(*key):
            return pb.RecommendResponse.FromString(known)
        response = await self._response(collection, request)
        self._answers.put(*key, response.SerializeToString())
        return response

    async def BatchRecommend(
        self, request: pb.BatchRecommendRequest, context: object
    ) -> pb.BatchRecommendResponse:
        require_at_most(len(request.requests), self._limits.max_batch_size, "queries in the batch")
        asked = sum(query.page_size or DEFAULT_PAGE_SIZE for query in request.requests)
        require_at_most(asked, self._limits.max_batch_results, "results asked for in the batch")
        collection, response = self._collections.for_search(), pb.BatchRecommendResponse()
        waiting = iter([(query, response.results.add()) for query in request.requests])

        async def work() -> None:
            for query, result in waiting:
                if budget.refusal:
                    return
                try:
                    await self._answer(collection, query, result.response, budget)
                except LookalikeError as error:
                    result.error.CopyFrom(to_message(error))
                await asyncio.sleep(0)

        with self._budgets.for_call() as budget:
            await asyncio.gather(*(work() for _ in range(_BATCH_CONCURRENCY)))
        budget.require_unrefused()
        return response

    async def SampleProducts(
        self, request: pb.SampleProductsRequest, context: object
    ) -> pb.SampleProductsResponse:
        require_at_most(request.size, self._limits.max_depth, "products asked for")
        collection = self._collections.for_search()
        size, seed = request.size or _DEFAULT_SAMPLE, request.seed
        hits, vectors = await collection.search_pool.run(collection.index.sample, size, seed)
        response = pb.SampleProductsResponse(model_id=collection.model_id)
        for hit, vector in zip(hits, vectors.tolist(), strict=True):
            response.products.add(
                product_id=hit.product_id,
                image_hash=hit.image_hash,
                cluster=hit.cluster,
                vector=vector,
            )
        return response

    async def GetInfo(self, request: pb.GetInfoRequest, context: object) -> pb.GetInfoResponse:
        collection = self._collections.for_search()
        sizes, backlog, kinds = await collection.search_pool.run(collection.index.describe)
        limits = {name: getattr(self._limits, name) for name in Limits.model_fields}
        return pb.GetInfoResponse(
            model_id=collection.model_id,
            dimensions=collection.manifest.dimensions,
            clusters=collection.manifest.clusters,
            products=sum(sizes),
            attributes=[pb.Attribute(name=name, types=types) for name, types in kinds.items()],
            limits=pb.Limits(**{name.removeprefix("max_"): most for name, most in limits.items()}),
            duplicate_distance=collection.centroids.duplicate_distance,
            graph_backlog=backlog,
            cluster_sizes=sizes,
        )

    async def _response(
        self, collection: Collection, request: pb.RecommendRequest
    ) -> pb.RecommendResponse:
        response = pb.RecommendResponse()
        if wants_details(request):
            with self._budgets.for_call() as budget:
                await self._answer(collection, request, response, budget)
        else:
            await self._answer(collection, request, response)
        return response

    async def _answer(
        self,
        collection: Collection,
        request: pb.RecommendRequest,
        response: pb.RecommendResponse,
        budget: ResponseBudget | None = None,
    ) -> None:
        query = query_from(request, collection)
        page = await recommend(collection, query, budget)
        response.next_page_token, response.model_id = page.next_token, collection.model_id
        if page.empty_reason:
            response.empty_reason = page.empty_reason
        add, stored = response.results.add, page.stored
        for hit in page.hits:
            key, group, image_hash, distance, image, cluster, _, score, pinned, fallback = hit
            result = add()  # Setting fields is quicker than naming them in the call.
            result.product_id, result.image_hash = key, image_hash
            result.distance, result.score, result.cluster = distance, score, cluster
            if group or image:
                result.group_id, result.image_index = group, image
            if pinned or fallback:
                result.pinned, result.fallback = pinned, fallback
            if stored:
                result.image_url = stored.image_urls.get(key, "")
                if attributes := stored.attributes.get(key):
                    result.attributes.update(attributes)
