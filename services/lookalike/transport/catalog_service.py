"""`CatalogService` over gRPC."""

import asyncio

import numpy as np

from lookalike.client.status import to_message
from lookalike.collection.collection import Collection, WriteResult
from lookalike.collection.inputs import ImageInput, ProductInput
from lookalike.collection.manager import CollectionManager
from lookalike.errors import LookalikeError, NotFoundError
from lookalike.limits import Limits, require_at_most
from lookalike.records.products import LONGEST_ID, Merge, Product
from lookalike.search.tokens import make_token, read_token
from lookalike.transport import junk_messages
from lookalike.transport.conversions import attributes_from
from lookalike.v1 import catalog_pb2 as pb
from lookalike.v1 import catalog_pb2_grpc

_DEFAULT_PAGE = 100
_LISTING, _JUNK = b"ListProducts", b"ListJunk"
_WIRE_GROWTH = 10  # An attribute takes at most this many times its JSON's bytes in a message.


class CatalogServicer(catalog_pb2_grpc.CatalogServiceServicer):
    def __init__(self, collections: CollectionManager, limits: Limits) -> None:
        self._collections = collections
        self._limits = limits

    async def UpsertProducts(
        self, request: pb.UpsertProductsRequest, context: object
    ) -> pb.UpsertProductsResponse:
        require_at_most(len(request.products), self._limits.max_batch_size, "products in the batch")
        inputs = await asyncio.to_thread(lambda: list(map(self._input, request.products)))
        write = self._collections.write
        merge = Merge(request.allow_missing, request.replace_group) if request.merge else None
        results = await write(Collection.upsert, inputs, merge, wait=request.wait)
        return pb.UpsertProductsResponse(
            results=map(_result, request.products, results, strict=True)
        )

    async def GetProduct(
        self, request: pb.GetProductRequest, context: object
    ) -> pb.GetProductResponse:
        if not (found := await self._collections.run(Collection.get, [request.product_id])):
            raise NotFoundError(f"there is no product {request.product_id!r}")
        return pb.GetProductResponse(product=_message(found[0]))

    async def BatchGetProducts(
        self, request: pb.BatchGetProductsRequest, context: object
    ) -> pb.BatchGetProductsResponse:
        found = await self._collections.run(Collection.get, request.product_ids[:])
        return pb.BatchGetProductsResponse(products=map(_message, found))

    async def ListProducts(
        self, request: pb.ListProductsRequest, context: object
    ) -> pb.ListProductsResponse:
        after = read_token(request.page_token, _LISTING, LONGEST_ID) if request.page_token else b""
        page = after.decode(errors="replace"), request.page_size or _DEFAULT_PAGE
        products, more = await self._collections.run(Collection.page, *page)
        return pb.ListProductsResponse(
            products=map(_message, products),
            next_page_token=make_token(products[-1].id.encode(), _LISTING) if more else "",
        )

    async def DeleteProducts(
        self, request: pb.DeleteProductsRequest, context: object
    ) -> pb.DeleteProductsResponse:
        ids = request.product_ids[:]
        deleted = await self._collections.write(Collection.delete, ids, wait=request.wait)
        return pb.DeleteProductsResponse(deleted_ids=deleted)

    async def GetImage(self, request: pb.GetImageRequest, context: object) -> pb.GetImageResponse:
        return pb.GetImageResponse(
            data=await self._collections.active.image(request.hash, request.thumbnail_size)
        )

    async def ListJunk(self, request: pb.ListJunkRequest, context: object) -> pb.ListJunkResponse:
        after = read_token(request.page_token, _JUNK, LONGEST_ID) if request.page_token else b""
        page = after.decode(errors="replace"), request.page_size or _DEFAULT_PAGE, request.kept
        images, more = await self._collections.run(Collection.junk, *page)
        return pb.ListJunkResponse(
            images=map(junk_messages.image_message, images),
            next_page_token=make_token(images[-1].hash.encode(), _JUNK) if more else "",
        )

    async def GetJunkSummary(
        self, request: pb.GetJunkSummaryRequest, context: object
    ) -> pb.GetJunkSummaryResponse:
        return junk_messages.summary_message(await self._collections.run(Collection.junk_totals))

    async def OverruleJunk(
        self, request: pb.OverruleJunkRequest, context: object
    ) -> pb.OverruleJunkResponse:
        rulings = junk_messages.rulings_from(request, self._limits)
        await self._collections.write(Collection.overrule, rulings, wait=request.wait)
        return pb.OverruleJunkResponse()

    def _input(self, message: pb.Product) -> ProductInput | LookalikeError:
        limits = self._limits
        try:
            require_at_most(len(message.images), limits.max_product_images, "images of a product")
            if (size := message.attributes.ByteSize()) > _WIRE_GROWTH * limits.max_attribute_bytes:
                require_at_most(size, limits.max_attribute_bytes, "bytes of attributes")
            attributes = attributes_from(message.attributes)
            product = Product(
                message.id, (), message.group_id, attributes, annotations=dict(message.annotations)
            )
            return ProductInput(product, list(map(_image, message.images)))
        except LookalikeError as error:
            return error


def _image(image: pb.ProductImage) -> ImageInput:
    vector = np.array(image.vector.values, np.float32) if image.HasField("vector") else None
    return ImageInput(image.data, vector, image.hash, image.source, image.vector.model_id)


def _result(product: pb.Product, written: WriteResult) -> pb.UpsertResult:
    skipped = {position: to_message(error) for position, error in written.skipped_images.items()}
    result = pb.UpsertResult(product_id=product.id, skipped_images=skipped)
    if isinstance(written.outcome, LookalikeError):
        result.outcome = pb.UPSERT_OUTCOME_FAILED
        result.error.CopyFrom(to_message(written.outcome))
    else:
        result.outcome = pb.UpsertOutcome.Value(f"UPSERT_OUTCOME_{written.outcome.name}")
    return result


def _message(product: Product) -> pb.Product:
    message = pb.Product(
        id=product.id,
        images=[pb.ProductImage(hash=image.hash, source=image.source) for image in product.images],
        group_id=product.group_id,
        cluster=product.cluster,
        annotations=product.annotations,
    )
    for position, reason in product.junk.items():
        message.images[position].junk = junk_messages.REASONS[reason]
    message.attributes.update(product.attributes)
    return message
