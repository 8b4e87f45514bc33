"""The blocking and the asyncio client. They differ only in how a call is sent."""

import functools
import json
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Generic, ParamSpec, Self, TypeVar, overload

import grpc
from google.protobuf.message import Message

from lookalike.client import requests
from lookalike.rpc.status import from_call
from lookalike.v1 import catalog_pb2, clustering_pb2, embedding_pb2, search_pb2

DEFAULT_TARGET = "127.0.0.1:50051"

_P = ParamSpec("_P")
_R = TypeVar("_R", bound=Message)
_WHOLE_PAGE = 2**31  # the server lowers it to its own limit

# Every call is safe to repeat, so one that meets a restarting replica is sent again.
_RETRIES = {
    "maxAttempts": 4,
    "initialBackoff": "0.05s",
    "maxBackoff": "1s",
    "backoffMultiplier": 3,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
_SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "methodConfig": [{"name": [{}], "retryPolicy": _RETRIES}],
}
_OPTIONS = [
    ("grpc.service_config", json.dumps(_SERVICE_CONFIG)),
    ("grpc.max_receive_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.enable_http_proxy", 0),  # a shell's `http_proxy` would capture even loopback calls
]


class _Method(Generic[_P, _R]):
    """An RPC as a method that takes the arguments of `build`; `AsyncClient`'s must be awaited."""

    def __init__(self, path: str, build: Callable[_P, Message], response: type[_R]) -> None:
        self.path = f"/lookalike.v1.{path}"
        self.response = response
        self._build = build
        self.__doc__ = build.__doc__

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[_P, _R]: ...
    @overload
    def __get__(
        self, client: "AsyncClient", owner: type
    ) -> Callable[_P, Coroutine[Any, Any, _R]]: ...

    def __get__(self, client: Any, owner: type) -> Any:
        if client is None:
            return self

        @functools.wraps(self._build)
        def method(*args: _P.args, **kwargs: _P.kwargs) -> Any:
            return client._send(self, self._build(*args, **kwargs))

        return method


class _Methods:
    recommend = _Method("SearchService/Recommend", requests.recommend, search_pb2.RecommendResponse)
    batch_recommend = _Method(
        "SearchService/BatchRecommend", requests.batch_recommend, search_pb2.BatchRecommendResponse
    )
    info = _Method("SearchService/GetInfo", requests.info, search_pb2.GetInfoResponse)
    upsert = _Method(
        "CatalogService/UpsertProducts", requests.upsert, catalog_pb2.UpsertProductsResponse
    )
    get = _Method("CatalogService/GetProduct", requests.get, catalog_pb2.GetProductResponse)
    batch_get = _Method(
        "CatalogService/BatchGetProducts", requests.batch_get, catalog_pb2.BatchGetProductsResponse
    )
    list_products = _Method(
        "CatalogService/ListProducts", requests.list_products, catalog_pb2.ListProductsResponse
    )
    delete = _Method(
        "CatalogService/DeleteProducts", requests.delete, catalog_pb2.DeleteProductsResponse
    )
    image = _Method("CatalogService/GetImage", requests.image, catalog_pb2.GetImageResponse)
    embed = _Method("EmbeddingService/Embed", requests.embed, embedding_pb2.EmbedResponse)
    assign = _Method("ClusteringService/Assign", requests.assign, clustering_pb2.AssignResponse)
    clusters = _Method(
        "ClusteringService/ListClusters", requests.clusters, clustering_pb2.ListClustersResponse
    )

    _open: Callable[..., Any]

    def __init__(self, target: str = DEFAULT_TARGET, *, timeout: float = 60.0) -> None:
        """`target` is HOST:PORT, and `timeout` each call's deadline in seconds."""
        self.target = target
        self.timeout = timeout
        self._channel = self._open(target, _OPTIONS)
        self._calls: dict[str, Callable[..., Any]] = {}

    def _start(self, method: _Method, request: Message) -> Any:
        if method.path not in self._calls:
            self._calls[method.path] = self._channel.unary_unary(
                method.path, type(request).SerializeToString, method.response.FromString
            )
        return self._calls[method.path](request, timeout=self.timeout)


class Client(_Methods):
    """A blocking client, safe to share between threads.

    Its methods take the arguments of the functions in `lookalike.client.requests`, return the
    response message, and raise the errors of `lookalike.errors`.
    """

    _open = staticmethod(grpc.insecure_channel)

    def products(self) -> Iterator[catalog_pb2.Product]:
        """Every product, in order of id."""
        page = self.list_products(_WHOLE_PAGE)
        yield from page.products
        while page.next_page_token:
            page = self.list_products(_WHOLE_PAGE, page.next_page_token)
            yield from page.products

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, method: _Method, request: Message) -> Message:
        try:
            return self._start(method, request)
        except grpc.RpcError as failure:
            raise from_call(failure, self.target) from failure


class AsyncClient(_Methods):
    """`Client` for asyncio. Create it inside the event loop that will use it."""

    _open = staticmethod(grpc.aio.insecure_channel)

    async def products(self) -> AsyncIterator[catalog_pb2.Product]:
        """Every product, in order of id."""
        token = ""
        while True:
            page = await self.list_products(_WHOLE_PAGE, token)
            for product in page.products:
                yield product
            if not (token := page.next_page_token):
                return

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send(self, method: _Method, request: Message) -> Message:
        try:
            return await self._start(method, request)
        except grpc.RpcError as failure:
            raise from_call(failure, self.target) from failure
