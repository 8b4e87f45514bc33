"""`SearchService` over gRPC."""

import asyncio

from lookalike.errors import LookalikeError
from lookalike.limits import Limits, require_at_most
from lookalike.rpc.status import to_message
from lookalike.search.recommender import Recommender
from lookalike.search.requests import DEFAULT_PAGE_SIZE, query_from
from lookalike.v1 import search_pb2 as pb
from lookalike.v1 import search_pb2_grpc

_BATCH_TURNS = 8  # a batch's queries in progress at once, so that others' do not wait for them all


class SearchServicer(search_pb2_grpc.SearchServiceServicer):
    def __init__(self, recommender: Recommender, limits: Limits) -> None:
        self._recommender = recommender
        self._limits = limits

    async def Recommend(
        self, request: pb.RecommendRequest, context: object
    ) -> pb.RecommendResponse:
        core = self._recommender
        query = query_from(request, core.manifest, self._limits, core.duplicate_distance)
        page = await core.recommend(query)
        response = pb.RecommendResponse(next_page_token=page.next_token, model_id=core.manifest.id)
        for hit in page.hits:
            result = response.results.add(**hit._asdict())
            if attributes := page.attributes.get(hit.product_id):
                result.attributes.update(attributes)
        return response

    async def BatchRecommend(
        self, request: pb.BatchRecommendRequest, context: object
    ) -> pb.BatchRecommendResponse:
        require_at_most(len(request.requests), self._limits.max_batch_size, "queries in the batch")
        asked = sum(query.page_size or DEFAULT_PAGE_SIZE for query in request.requests)
        require_at_most(asked, self._limits.max_batch_results, "results asked for in the batch")
        turns = asyncio.Semaphore(_BATCH_TURNS)

        async def answer(query: pb.RecommendRequest) -> pb.BatchRecommendResult:
            async with turns:
                try:
                    return pb.BatchRecommendResult(response=await self.Recommend(query, context))
                except LookalikeError as error:
                    return pb.BatchRecommendResult(error=to_message(error))

        results = await asyncio.gather(*map(answer, request.requests))
        return pb.BatchRecommendResponse(results=results)

    async def SampleProducts(
        self, request: pb.SampleProductsRequest, context: object
    ) -> pb.SampleProductsResponse:
        require_at_most(request.size, self._limits.max_depth, "products asked for")
        index = self._recommender.replica.index
        with index.lock.reading():
            hits, vectors = index.sample(request.size or 100, request.seed)
        response = pb.SampleProductsResponse(model_id=self._recommender.manifest.id)
        for hit, vector in zip(hits, vectors.tolist(), strict=True):
            response.products.add(
                product_id=hit.product_id,
                image_hash=hit.image_hash,
                cluster=hit.cluster,
                vector=vector,
            )
        return response

    async def GetInfo(self, request: pb.GetInfoRequest, context: object) -> pb.GetInfoResponse:
        manifest = self._recommender.manifest
        products, backlog, kinds = await self._recommender.describe()
        limits = {name: getattr(self._limits, name) for name in Limits.model_fields}
        return pb.GetInfoResponse(
            model_id=manifest.id,
            dimensions=manifest.dimensions,
            clusters=manifest.clusters,
            products=products,
            attributes=[pb.Attribute(name=name, types=types) for name, types in kinds.items()],
            limits=pb.Limits(**{name.removeprefix("max_"): most for name, most in limits.items()}),
            duplicate_distance=self._recommender.duplicate_distance,
            graph_backlog=backlog,
            cluster_sizes=self._recommender.replica.index.cluster_sizes(manifest.clusters),
        )
