"""Bringing a server's products in line with a catalog."""

from lookalike.ingest.run import IngestOptions, Summary, ingest_catalog

__all__ = ["IngestOptions", "Summary", "ingest_catalog"]
