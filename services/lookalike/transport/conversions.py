"""Conversions to plain values of the messages that several services take."""

from google.protobuf.struct_pb2 import Struct, Value

from lookalike.errors import InvalidInputError
from lookalike.images import Box
from lookalike.records.junk import PictureKind
from lookalike.records.products import Attributes, Scalar
from lookalike.v1 import common_pb2, embedding_pb2

KINDS: dict[PictureKind | None, embedding_pb2.PictureKind.ValueType] = {
    kind: embedding_pb2.PictureKind.Value(f"PICTURE_KIND_{kind.name}") for kind in PictureKind
}


def box_from(box: common_pb2.Box) -> Box:
    return Box(box.left, box.top, box.width, box.height)


def scalar_from(value: Value, attribute: str) -> Scalar:
    kind = value.WhichOneof("kind")
    if kind not in ("string_value", "number_value", "bool_value"):
        raise InvalidInputError(
            f"a value for attribute {attribute[:100]!r} is not text, a number or a boolean"
        )
    return getattr(value, kind)


def attributes_from(struct: Struct) -> Attributes:
    attributes: Attributes = {}
    for name, value in struct.fields.items():
        kind = value.WhichOneof("kind")
        if kind == "list_value":
            attributes[name] = [scalar_from(item, name) for item in value.list_value.values]
        else:
            attributes[name] = None if kind in ("null_value", None) else scalar_from(value, name)
    return attributes
