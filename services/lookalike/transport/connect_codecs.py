"""The messages of HTTP calls. JSON goes through protobuf-py, the Connect library's runtime.

Its converter is native code, where `google.protobuf.json_format` would cost more than a search.
Messages cross between the two runtimes in their binary form.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.descriptor import FileDescriptor
from protobuf import DescService, Message
from protobuf.wkt import FileDescriptorSet


class Reply(NamedTuple):
    message_class: type[Message]
    data: bytes


class BinaryCodec:
    def name(self) -> str:
        return "proto"

    def decode(self, data: bytes | bytearray, message_class: Any) -> bytes:
        return bytes(data)

    def encode(self, message: Reply) -> bytes:
        return message.data


class JsonCodec:
    def name(self) -> str:
        return "json"

    def decode(self, data: bytes | bytearray, message_class: Any) -> bytes:
        """An unknown field is an error, since a misspelt rule would otherwise do nothing."""
        text = data.decode("utf-8-sig")  # PowerShell writes a byte order mark.
        return message_class.from_json(text, ignore_unknown_fields=False).to_binary()

    def encode(self, message: Reply) -> bytes:
        """Empty lists and zeros are written too, so that a caller need not test for them."""
        parsed = message.message_class.from_binary(message.data)
        return parsed.to_json(always_emit_implicit=True).encode()


def unary_services(services: Sequence[str]) -> list[DescService]:
    """The descriptors of the services with these full names, without their streams."""
    pool = descriptor_pool.Default()
    files = (pool.FindServiceByName(name).file for name in services)
    protos = descriptor_pb2.FileDescriptorSet()
    for file in dict.fromkeys(each for own in files for each in _with_dependencies(own)):
        proto = protos.file.add()
        proto.ParseFromString(file.serialized_pb)
        for message in proto.message_type:  # Generated code leaves the names for JSON out.
            for field in message.field:
                fields = file.message_types_by_name[message.name].fields_by_name
                field.json_name = fields[field.name].json_name
        for service in proto.service:
            for method in list(service.method):
                if method.client_streaming or method.server_streaming:
                    service.method.remove(method)
    registry = FileDescriptorSet.from_binary(protos.SerializeToString()).to_registry()
    return [found for name in services if (found := registry.service(name))]


def _with_dependencies(file: FileDescriptor) -> Iterator[FileDescriptor]:
    for dependency in file.dependencies:
        yield from _with_dependencies(dependency)
    yield file
