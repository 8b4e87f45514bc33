"""How often a model finds a live product by an altered copy of its photo."""

import asyncio
from collections.abc import Sequence

from lookalike.catalog.copies import ImageCopies
from lookalike.errors import ImageError, NotFoundError
from lookalike.images.alterations import altered
from lookalike.peers import Photo
from lookalike.search.query import Query, Rules
from lookalike.search.recommender import Recommender

SAMPLE = 200  # products, each altered in six ways
_AT_ONCE = 2  # products


async def altered_recall(models: Sequence[Recommender], copies: ImageCopies) -> list[float] | None:
    """Altered R@1 of each model, on the same photos. None if the catalog has none."""
    hits, _ = await models[0].sample(SAMPLE, seed=0)
    turns = asyncio.Semaphore(_AT_ONCE)

    async def found(model: Recommender, data: bytes, product_id: str, image_hash: str) -> bool:
        page = await model.recommend(Query(Photo(data), Rules(), page_size=1))
        # Products that share the photo cannot be told apart, and are all right answers.
        return any(h.product_id == product_id or h.image_hash == image_hash for h in page.hits)

    async def trial(product_id: str, image_hash: str) -> list[list[bool]]:
        async with turns:
            try:
                files = await asyncio.to_thread(lambda: altered(copies.get(image_hash)))
                return [
                    await asyncio.gather(*(found(model, f, product_id, image_hash) for f in files))
                    for model in models
                ]
            except (NotFoundError, ImageError):  # it was given as a vector, or has been deleted
                return []

    async with asyncio.TaskGroup() as group:
        trials = [group.create_task(trial(hit.product_id, hit.image_hash)) for hit in hits]
    by_model = zip(*filter(None, (trial.result() for trial in trials)), strict=True)
    return [sum(map(sum, rows)) / sum(map(len, rows)) for rows in by_model] or None
