"""The blocking and the asyncio client. They differ only in how a call is sent."""

import functools
import itertools
import json
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from typing import Any, Self, overload

import grpc
from google.protobuf.message import Message

from lookalike.client import requests
from lookalike.client.credentials import Credentials
from lookalike.client.status import TIME_KEY, from_call
from lookalike.errors import LookalikeError, OvertakenError
from lookalike.v1 import catalog_pb2, clustering_pb2, embedding_pb2, model_pb2, search_pb2

DEFAULT_TARGET = "127.0.0.1:50051"

_WHOLE_PAGE = 2**31  # The server lowers it to its own limit.

# Every call is safe to repeat, so one that meets a restarting replica is sent again. A server
# that stops, or is flooded, cancels the calls that it has received but not begun.
_RETRIES = {
    "maxAttempts": 4,
    "initialBackoff": "0.05s",
    "maxBackoff": "1s",
    "backoffMultiplier": 3,
    "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"],
}
_SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "healthCheckConfig": {"serviceName": ""},  # a replica that cannot serve gets no calls
    "methodConfig": [{"name": [{}], "retryPolicy": _RETRIES}],
    # Once failures lead successes by 50, repeating calls would only add to an overload.
    # gRPC reads a ratio with no decimal point as thousandths.
    "retryThrottling": {"maxTokens": 100, "tokenRatio": 1.0},
}
_OPTIONS = [
    ("grpc.service_config", json.dumps(_SERVICE_CONFIG)),
    ("grpc.max_receive_message_length", -1),
    ("grpc.per_rpc_retry_buffer_size", 128 * 2**20),  # A larger request is not sent again.
    # A replica that is frozen or cut off is left within 11 s, and its calls go to another.
    ("grpc.keepalive_time_ms", 3000),
    ("grpc.keepalive_timeout_ms", 8000),  # A ping may queue behind an upload.
    ("grpc.http2.ping_timeout_ms", 8000),  # This one ends a frozen connection.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),  # Replicas come and go in seconds.
    ("grpc.use_local_subchannel_pool", 1),  # Otherwise channels to one server share a connection.
    ("grpc.enable_http_proxy", 0),  # A shell's `http_proxy` would capture even loopback calls.
]
# These calls carry their time, for fencing.
_DATED = "UpsertProducts", "DeleteProducts", "OverruleJunk", "ActivateModel"


class _Method[**P, R: Message]:
    """An RPC as a method that takes the arguments of `build`; `AsyncClient`'s must be awaited."""

    def __init__(
        self, path: str, build: Callable[P, Any], response: type[R], kind: str = "unary_unary"
    ) -> None:
        self.path = f"/lookalike.v1.{path}"
        self.kind = kind
        self.is_dated = path.endswith(_DATED)
        self.response = response
        self._build = build
        self.__doc__ = build.__doc__

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: Client, owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, client: AsyncClient, owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...

    def __get__(self, client: Any, owner: type) -> Any:
        if client is None:
            return self

        @functools.wraps(self._build)
        def method(*args: P.args, **kwargs: P.kwargs) -> Any:
            return client._send(self, self._build(*args, **kwargs))

        return method


_EMBED_STREAM = _Method(
    "EmbeddingService/EmbedStream", requests.embed, embedding_pb2.EmbedResponse, "stream_stream"
)


class _Methods:
    recommend = _Method("SearchService/Recommend", requests.recommend, search_pb2.RecommendResponse)
    batch_recommend = _Method(
        "SearchService/BatchRecommend", requests.batch_recommend, search_pb2.BatchRecommendResponse
    )
    sample = _Method(
        "SearchService/SampleProducts", requests.sample, search_pb2.SampleProductsResponse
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
    list_junk = _Method("CatalogService/ListJunk", requests.list_junk, catalog_pb2.ListJunkResponse)
    junk_summary = _Method(
        "CatalogService/GetJunkSummary", requests.junk_summary, catalog_pb2.GetJunkSummaryResponse
    )
    overrule_junk = _Method(
        "CatalogService/OverruleJunk", requests.overrule_junk, catalog_pb2.OverruleJunkResponse
    )
    embed = _Method("EmbeddingService/Embed", requests.embed, embedding_pb2.EmbedResponse)
    assign = _Method("ClusteringService/Assign", requests.assign, clustering_pb2.AssignResponse)
    clusters = _Method(
        "ClusteringService/ListClusters", requests.clusters, clustering_pb2.ListClustersResponse
    )
    models = _Method("ModelService/ListModels", requests.models, model_pb2.ListModelsResponse)
    publish_model = _Method(
        "ModelService/PublishModel",
        requests.publish_model,
        model_pb2.PublishModelResponse,
        "stream_unary",
    )
    activate_model = _Method(
        "ModelService/ActivateModel", requests.activate_model, model_pb2.ActivateModelResponse
    )

    _grpc: Any

    def __init__(
        self,
        target: str = DEFAULT_TARGET,
        *,
        timeout: float = 60.0,
        credentials: Credentials | None = None,
        connections: int = 1,
        metadata: Callable[[], Iterable[tuple[str, str]]] = tuple,
    ) -> None:
        """`target` is HOST:PORT, and `timeout` each call's deadline in seconds.

        `credentials` come from the environment unless given. Calls take turns on `connections`
        to each replica. `metadata` is asked before each call for more to send, such as a trace.
        """
        self.target = target
        self.timeout = timeout
        credentials = credentials or Credentials.from_environment()
        self._key, self._metadata = credentials.headers(), metadata
        self.channels = [open_channel(self._grpc, target, credentials) for _ in range(connections)]
        self._server_clock_lead = 0.0  # In seconds. It is learned when a write is overtaken.
        self._calls: dict[str, Iterator[Callable[..., Any]]] = {}

    def _start(self, method: _Method, request: Any, timeout: float | None = None) -> Any:
        if method.path not in self._calls:
            parts = method.path, _serialize, method.response.FromString
            calls = [getattr(channel, method.kind)(*parts) for channel in self.channels]
            self._calls[method.path] = itertools.cycle(calls)
        metadata = [*self._key(), *self._metadata()]
        if method.is_dated:
            metadata.append((TIME_KEY, repr(time.time() + self._server_clock_lead)))
        return next(self._calls[method.path])(request, timeout=timeout, metadata=tuple(metadata))

    def _error_of(self, failure: grpc.RpcError) -> LookalikeError:
        if isinstance(error := from_call(failure, self.target), OvertakenError):
            trailers: Iterable = failure.trailing_metadata()
            self._server_clock_lead = float(dict(iter(trailers))[TIME_KEY]) - time.time()
        return error

    def _send(self, method: _Method, request: Message) -> Any:
        """An overtaken write is sent again, dated by the server's clock, until the deadline."""
        ends_at = time.monotonic() + self.timeout
        if not method.is_dated:
            return self._attempt(method, request, ends_at)
        import tenacity  # Commands that only read start faster without it.

        is_overtaken = tenacity.retry_if_exception_type(OvertakenError)
        stop = tenacity.stop_after_delay(self.timeout)
        retrying = tenacity.retry(retry=is_overtaken, stop=stop, reraise=True)
        return retrying(self._attempt)(method, request, ends_at)

    def _attempt(self, method: _Method, request: Message, ends_at: float) -> Any:
        raise NotImplementedError


def open_channel(api: Any, target: str, credentials: Credentials) -> Any:
    """A channel that balances and retries. `api` is the module `grpc` or `grpc.aio`."""
    if not (tls := credentials.tls()):
        return api.insecure_channel(target, _OPTIONS)
    name = [("grpc.ssl_target_name_override", credentials.tls_name)] if credentials.tls_name else []
    return api.secure_channel(target, tls, [*_OPTIONS, *name])


def _embed_requests(
    batches: Iterable[Iterable[bytes]], model_id: str, failures: list[Exception]
) -> Iterator[Message]:
    """gRPC would swallow an exception of the caller's iterator, so it is handed back instead."""
    try:
        for batch in batches:
            yield requests.embed(batch, model_id=model_id)
    except Exception as error:
        failures.append(error)


def _serialize(request: Message) -> bytes:
    return request.SerializeToString()


class Client(_Methods):
    """A blocking client, safe to share between threads.

    Its methods take the arguments of the functions in `lookalike.client.requests`, return the
    response message, and raise the errors of `lookalike.errors`.
    """

    _grpc = grpc

    def embed_stream(
        self, batches: Iterable[Iterable[bytes]], *, model_id: str = ""
    ) -> Iterator[embedding_pb2.EmbedResponse]:
        """Pipeline `embed` over the batches, and yield the responses in order, with no deadline."""
        failures: list[Exception] = []
        call = self._start(_EMBED_STREAM, _embed_requests(batches, model_id, failures))
        try:
            yield from call
        except grpc.RpcError as failure:
            raise from_call(failure, self.target) from failure
        finally:
            call.cancel()
        if failures:
            raise failures[0]

    def products(self) -> Iterator[catalog_pb2.Product]:
        """Every product, in order of id."""
        page = self.list_products(_WHOLE_PAGE)
        yield from page.products
        while page.next_page_token:
            page = self.list_products(_WHOLE_PAGE, page.next_page_token)
            yield from page.products

    def close(self) -> None:
        for channel in self.channels:
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _attempt(self, method: _Method, request: Message, ends_at: float) -> Message:
        try:
            return self._start(method, request, ends_at - time.monotonic())
        except grpc.RpcError as failure:
            raise self._error_of(failure) from failure


class AsyncClient(_Methods):
    """`Client` for asyncio. Create it inside the event loop that will use it."""

    _grpc = grpc.aio

    async def embed_stream(
        self, batches: Iterable[Iterable[bytes]], *, model_id: str = ""
    ) -> AsyncIterator[embedding_pb2.EmbedResponse]:
        """Pipeline `embed` over the batches, and yield the responses in order, with no deadline."""
        failures: list[Exception] = []
        call = self._start(_EMBED_STREAM, _embed_requests(batches, model_id, failures))
        try:
            async for response in call:
                yield response
        except grpc.RpcError as failure:
            raise from_call(failure, self.target) from failure
        finally:
            call.cancel()
        if failures:
            raise failures[0]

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
        for channel in self.channels:
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _attempt(self, method: _Method, request: Message, ends_at: float) -> Message:
        try:
            return await self._start(method, request, ends_at - time.monotonic())
        except grpc.RpcError as failure:
            raise self._error_of(failure) from failure
