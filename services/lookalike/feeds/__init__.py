"""Reading catalogs (folders, tables and shop feeds) and fetching the photos that they list."""

from lookalike.feeds.catalog import read_photos, read_products
from lookalike.feeds.fetch import fetch_groups, fetch_photos
from lookalike.feeds.options import FeedOptions
from lookalike.feeds.records import Photo, Product, Value
from lookalike.feeds.skipped import Skipped

__all__ = [
    "FeedOptions",
    "Photo",
    "Product",
    "Skipped",
    "Value",
    "fetch_groups",
    "fetch_photos",
    "read_photos",
    "read_products",
]
