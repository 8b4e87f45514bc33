"""Sound requests for every RPC, and ways to spoil them."""

import io
import math
import struct
import zlib

from google.protobuf.descriptor import FieldDescriptor as Field
from PIL import Image
from testbed.image_files import encoded, scene
from testbed.tiny_model import DIMENSIONS

from lookalike.client import filters, requests
from lookalike.v1.catalog_pb2 import Product
from lookalike.v1.search_pb2 import Filter

MARK = b"pixels-of-a-private-photo"  # in every image, so that a leak can be found
_TEXTS = [
    *("", " ", "\0", "a\0b", "\n", "\x1b[2J", "%s{0}", "'\"\\", "..", "../outside", "a/b", "."),
    *("é" * 300, "\U0001f457" * 2000, "x" * 100_000, "\u202e", "p1", "price", "tag", "0" * 64),
    *("=", "price<", "price<nan", "price>=1e999", "price=x", "tag>a", "cluster=-1", "cluster=99"),
    *("(price<1 OR", "NOT " * 99, "same(price", "within(tag, 5%)", "tag>2024-02-30", "group_id"),
    *("price==1", "cluster=" + "9" * 5000, "price=" + "9" * 5000, "sale=maybe", "manifest.json"),
]
_REALS = [math.nan, math.inf, -math.inf, -1.0, -0.0, 1e-45, 3e38, -3e38, 1e20, 1e308, 0.5, 2.0]
_WHOLES = [0, 1, 3, 255, 1001, 2049, 2**16, 2**31 - 1, 2**31, 2**32 - 1]
_LENGTHS = [0, 1, DIMENSIONS - 1, DIMENSIONS + 1, 33, 257, 1001]


def sound_requests(client, model):
    """By method, some requests; a streaming method's is a list of messages."""
    tests = [filters.between("price", 1, 19), filters.one_of("tag", "ab"), "cluster!=0"]
    rules = {
        "where": [*tests, filters.negated(filters.equals("sale", True)), filters.in_clusters(1, 2)],
        "diversity": 0.5,
        "hide_duplicates": True,
        "duplicate_distance": 1,
        "max_distance": 99,
        "return_attributes": True,
        "exclude": ["p9"],
        "page_size": 2,
    }
    token = client.recommend("p1", **rules).next_page_token
    values, photo = [0.5] * DIMENSIONS, encoded(scene(), "PNG") + MARK
    image_hash = client.get("p1").product.images[0].hash
    queries = [
        requests.recommend("p1", page_token=token, **rules),
        requests.recommend("p1", where="price<9"),
        requests.recommend(
            "p1",
            where=[filters.same("tag", 1), filters.within("price", 50), "cheaper(price) OR tag=a"],
            fallback="price>0",
            boost={"sale=true": 0.5, "price": -0.2},
            pins=["p2", ("p3", 2)],
            caps={"tag": 2},
            min_score=0.01,
            attributes=["price"],
            image_urls=True,
        ),
        requests.recommend(like=["p1", "p2"], unlike=["p3"], same_cluster=True, **rules),
        requests.recommend(vector=values, model_id=model.id, same_cluster=True, **rules),
        requests.recommend(vector=values, model_id=model.id),
        requests.recommend(image=photo, crop=(1, 1, 20, 20)),
        requests.recommend(image=photo),
    ]
    images = [{"data": photo}, {"hash": image_hash}]
    images += [{"vector": {"values": values, "model_id": model.id}}]
    attributes = {"price": 3, "tag": ["a"], "sale": False}
    products = [
        Product(id=f"new{n}", images=[image], group_id="g", attributes=attributes)
        for n, image in enumerate(images)
    ]
    embed = requests.embed([photo], crops={0: (1, 1, 20, 20)}, model_id=model.id)
    return {
        "Recommend": queries,
        "BatchRecommend": [requests.batch_recommend([query]) for query in queries[::3]],
        "SampleProducts": [requests.sample(5, seed=1)],
        "GetInfo": [requests.info()],
        "UpsertProducts": [requests.upsert([p], merge=m) for p in products for m in (False, True)],
        "GetProduct": [requests.get("p1")],
        "BatchGetProducts": [requests.batch_get(["p1"])],
        "ListProducts": [requests.list_products(3, client.list_products(3).next_page_token)],
        "DeleteProducts": [requests.delete(["new0"])],
        "GetImage": [requests.image(image_hash, thumbnail_size=200)],
        "ListJunk": [requests.list_junk(3), requests.list_junk(kept=True)],
        "GetJunkSummary": [requests.junk_summary()],
        "OverruleJunk": [requests.overrule_junk(["0" * 64, "chart"], keep=True)],
        "Embed": [embed, requests.embed([photo]), requests.embed([photo] * 2)],
        "EmbedStream": [[embed, embed]],
        "Assign": [requests.assign([values], model.id, soft=True)],
        "ListClusters": [requests.clusters(model.id)],
        "ListModels": [requests.models()],
        "PublishModel": [list(requests.publish_model(sorted(model.path.iterdir())))],
        "ActivateModel": [requests.activate_model(model.id)],
    }


class Spoiler:
    def __init__(self, chance):
        self._chance = chance
        formats = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP")
        self._images = [encoded(scene(), name) for name in formats]
        self._images.append(encoded(scene(), "JPEG", progressive=True, comment=MARK))
        Image.new("1", (10_000, 10_000)).save(bomb := io.BytesIO(), "PNG")
        self._bomb = bomb.getvalue()  # 12 kB that really hold 100 megapixels

    def field(self, message):
        """Give one field, at any depth, a hostile value."""
        chance = self._chance
        fields = list(_fields(message, with_unset=chance.random() < 0.2))
        if not fields:
            return
        weights = [12 if field.type == Field.TYPE_BYTES else 1 for _, field in fields]
        owner, field = chance.choices(fields, weights)[0]
        value = getattr(owner, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            key = self._value(field.message_type.fields_by_name["key"])
            if (item := field.message_type.fields_by_name["value"]).message_type:
                value[key].SetInParent()
                self.field(value[key])
            else:
                value[key] = self._value(item)
        elif field.is_repeated and chance.random() < 0.6 and value and not field.message_type:
            position = chance.randrange(len(value))
            value[position] = self._value(field, value[position])
        elif field.is_repeated:
            item = value[0] if value else value.add() if field.message_type else self._value(field)
            size = item.ByteSize() if field.message_type else len(str(item))
            copies = [item] * min(chance.choice(_LENGTHS), 2**20 // (size + 1))
            owner.ClearField(field.name)
            getattr(owner, field.name).extend(copies)
        elif isinstance(value, Filter) and chance.random() < 0.5:
            for _ in range(chance.choice([9, 11, 40, 200])):
                value = value.negated
            value.where = "price<9"
        elif field.message_type:
            value.Clear() if chance.random() < 0.5 else owner.ClearField(field.name)
        else:
            setattr(owner, field.name, self._value(field, value))

    def damaged(self, data):
        """Some bytes changed, or the end cut off."""
        chance, data = self._chance, bytearray(data or b"\0")
        if chance.random() < 0.25:
            return bytes(data[: chance.randrange(len(data))])
        for _ in range(chance.randint(1, 4)):
            reach = chance.choice([min(len(data), 64), min(len(data), 400), len(data)])
            data[chance.randrange(reach)] = chance.choice([0, 127, 255, *chance.randbytes(3)])
        return bytes(data)

    def _value(self, field, old=None):
        chance = self._chance
        if field.type == Field.TYPE_BYTES:
            is_upload = field.containing_type.name == "PublishModelRequest"
            return self.damaged(old) if is_upload else self._image()
        if field.type == Field.TYPE_STRING:
            if old and chance.random() < 0.4:
                return self.damaged(old.encode()).decode(errors="replace")
            return chance.choice(_TEXTS)
        if field.type in (Field.TYPE_FLOAT, Field.TYPE_DOUBLE):
            return chance.choice(_REALS)
        if field.type == Field.TYPE_BOOL:
            return not old
        return chance.choice(_WHOLES) % (2**31 if field.enum_type else 2**32)

    def _image(self):
        chance, luck = self._chance, self._chance.random()
        if luck < 0.002:
            return self._bomb + MARK + chance.randbytes(8)
        if luck < 0.004:
            return self._images[0] + MARK + bytes(33 * 2**20)
        if luck < 0.1:
            return chance.choice([b"", MARK, b"<svg>" + MARK, MARK + chance.randbytes(100)])
        if luck < 0.2:  # a sound header that claims any size
            sides = [chance.choice([0, 1, 10_000, 2**16, 10**8, 2**31 - 1]) for _ in "wh"]
            header = b"IHDR" + struct.pack(">II", *sides) + self._images[1][24:29]
            checksum = struct.pack(">I", zlib.crc32(header))
            return self._images[1][:12] + header + checksum + self._images[1][33:] + MARK
        return self.damaged(chance.choice(self._images)) + MARK


def _fields(message, with_unset):
    present = [field for field, _ in message.ListFields()]
    for field in message.DESCRIPTOR.fields if with_unset or not present else present:
        yield message, field
        if field in present and (kind := field.message_type):
            value = getattr(message, field.name)
            if kind.GetOptions().map_entry:
                value = [value[key] for key in sorted(value)]
            for part in value[:3] if field.is_repeated else [value]:
                yield from _fields(part, with_unset)
