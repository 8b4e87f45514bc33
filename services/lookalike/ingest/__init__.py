"""Bringing a server's products in line with a catalog."""

from lookalike.ingest.run import IngestOptions, Summary, ingest_catalog
from lookalike.ingest.shard import Shard

__all__ = ["IngestOptions", "Shard", "Summary", "ingest_catalog"]
