"""The search service: an index that follows the catalog, and the queries that it answers."""
