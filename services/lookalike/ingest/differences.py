"""What a patch would change in a stored product, as a dry run prints it."""

import json
from collections.abc import Iterator

from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Value

from lookalike.v1.catalog_pb2 import Product

_SHOWN_CHARACTERS = 60


def differs(stored: Product, patch: Product) -> bool:
    """Whether the patch changes the product's group or attributes."""
    return stored.group_id != patch.group_id or any(_changed_attributes(stored, patch))


def describe(stored: Product, patch: Product) -> list[str]:
    """One text for each difference in the attributes and the group, such as `price: 10 -> 12`."""
    old, new = stored.attributes.fields, patch.attributes.fields
    texts = [
        f"{name}: {_shown(old.get(name))} -> {_shown(new[name])}"
        for name in sorted(_changed_attributes(stored, patch))
    ]
    if stored.group_id != patch.group_id:
        texts.append(f"group: {stored.group_id or 'none'} -> {patch.group_id or 'none'}")
    return texts


def _changed_attributes(stored: Product, patch: Product) -> Iterator[str]:
    old = stored.attributes.fields
    for name, new in patch.attributes.fields.items():
        if old[name] != new if name in old else not new.HasField("null_value"):
            yield name


def _shown(value: Value | None) -> str:
    if value is None or value.HasField("null_value"):
        return "none"
    text = json.dumps(MessageToDict(value), ensure_ascii=False).removesuffix(".0")
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
