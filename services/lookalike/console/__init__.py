"""The web console: a read-only view of a catalog, through the public gRPC API alone."""
