"""A catalog's photos and their vectors, without a server."""

from lookalike.offline.catalog import Catalog
from lookalike.offline.model import Embedded, OfflineModel

__all__ = ["Catalog", "Embedded", "OfflineModel"]
