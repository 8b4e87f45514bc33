"""What the commands do with the calls about junk: page through them, batch them and word them."""

from collections.abc import Iterator
from itertools import batched

from lookalike.client import Client
from lookalike.client.retries import catalog_pages, with_retries
from lookalike.records.junk import Rulings, describe_set_aside
from lookalike.v1 import catalog_pb2 as pb

_WHOLE_PAGE = 2**20  # The server lowers it to its limit.


def reason_name(reason: pb.JunkReason.ValueType) -> str:
    return pb.JunkReason.Name(reason).removeprefix("JUNK_REASON_").lower() if reason else "kept"


def junk_images(client: Client, kept: bool = False) -> Iterator[pb.JunkImage]:
    token = ""
    while True:
        page = with_retries(client.list_junk, _WHOLE_PAGE, token, kept=kept)
        yield from page.images
        if not (token := page.next_page_token):
            return


def send_rulings(client: Client, rulings: Rulings) -> None:
    for keep in set(rulings.values()):
        subjects = [subject for subject, ruling in rulings.items() if ruling is keep]
        for some in batched(subjects, client.info().limits.batch_size, strict=False):
            with_retries(client.overrule_junk, some, keep=keep)


def file_name(source: str) -> str:
    """The part of an image's `source` that people know it by, if `ingest` sent it."""
    return source.partition("#")[0]


def junk_rows(client: Client) -> Iterator[tuple[str, str, str]]:
    """Each use of an image that is set aside: the image's name, the product's id and the cause."""
    for page in catalog_pages(client, _WHOLE_PAGE):
        for product in page:
            note = "; the product has no photo" if all(i.junk for i in product.images) else ""
            for image in product.images:
                if image.junk:
                    cause = f"set aside as junk ({reason_name(image.junk)}){note}"
                    yield file_name(image.source), product.id, cause


def describe_junk(client: Client) -> str:
    """A few lines for people about the whole catalog; empty if there is nothing to say."""
    summary = with_retries(client.junk_summary)
    counts = {reason_name(each.reason): each.images for each in summary.reasons}
    lines = [describe_set_aside(counts)] if any(counts.values()) else []
    if count := summary.products_without_photo:
        lines.append(
            f"Products with no other image: {count:,}. They have no look-alikes, and are nobody's; "
            "`lookalike junk products` names them."
        )
    is_automatic = (each for each in summary.reasons if each.ruling == pb.JUNK_RULING_AUTOMATIC)
    if goods := [reason_name(each.reason) for each in is_automatic if each.kept]:
        lines.append(
            f"Images that look like a {' or '.join(goods)} are kept, since many products have "
            f"nothing else. If they are junk, run `lookalike junk set-aside {' '.join(goods)}`."
        )
    if count := summary.uninspected_images:
        lines.append(f"Images from an earlier release that have yet to be inspected: {count:,}.")
    return "\n".join(lines)
