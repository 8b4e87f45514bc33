"""A `grpc.aio` server whose `Recommend` does nothing: the most that a Python service can answer.

It runs on the same event loop as Lookalike, and prints its port. The other two calls are those
from which `lookalike load` learns what to ask.
"""

import grpc
import uvloop

from lookalike.v1 import catalog_pb2, catalog_pb2_grpc, search_pb2, search_pb2_grpc

PRODUCTS = 250


class Empty(search_pb2_grpc.SearchServiceServicer, catalog_pb2_grpc.CatalogServiceServicer):
    async def Recommend(self, request, context):
        return search_pb2.RecommendResponse()

    async def GetInfo(self, request, context):
        return search_pb2.GetInfoResponse(products=PRODUCTS, limits={"batch_size": 256})

    async def ListProducts(self, request, context):
        products = [{"id": f"p{n}", "images": [{}]} for n in range(PRODUCTS)]
        return catalog_pb2.ListProductsResponse(products=products)


async def main():
    server = grpc.aio.server()
    search_pb2_grpc.add_SearchServiceServicer_to_server(Empty(), server)
    catalog_pb2_grpc.add_CatalogServiceServicer_to_server(Empty(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(port, flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(main())
