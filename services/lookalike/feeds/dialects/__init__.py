"""What a table's columns mean in each shop system. A dialect turns records into rows."""

from collections.abc import Collection

from lookalike.feeds.dialects.dialect import Dialect, Table
from lookalike.feeds.dialects.magento import MAGENTO
from lookalike.feeds.dialects.merchant import MERCHANT
from lookalike.feeds.dialects.plain import PLAIN
from lookalike.feeds.dialects.shopify import SHOPIFY
from lookalike.feeds.dialects.woocommerce import WOOCOMMERCE

__all__ = ["MERCHANT", "PLAIN", "Dialect", "Table", "dialect_of"]


def dialect_of(names: Collection[str]) -> Dialect:
    return next(d for d in (SHOPIFY, MERCHANT, WOOCOMMERCE, MAGENTO, PLAIN) if d.fits(names))
