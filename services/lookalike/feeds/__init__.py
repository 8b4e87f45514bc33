"""Reading catalogs (folders, tables and shop feeds) and fetching the photos that they list."""

from lookalike.feeds.catalog import open_catalog, read_photos
from lookalike.feeds.download import DownloadPolicy
from lookalike.feeds.download_cache import DownloadCache
from lookalike.feeds.fetch import fetch_groups, fetch_photos
from lookalike.feeds.listing import FeedColumns, Listing
from lookalike.feeds.options import FeedOptions
from lookalike.feeds.records import FeedProduct, Photo, Value
from lookalike.feeds.skipped import Skipped

__all__ = [
    "DownloadCache",
    "DownloadPolicy",
    "FeedColumns",
    "FeedOptions",
    "FeedProduct",
    "Listing",
    "Photo",
    "Skipped",
    "Value",
    "fetch_groups",
    "fetch_photos",
    "open_catalog",
    "read_photos",
]
