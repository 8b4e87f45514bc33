"""Python clients for Lookalike's services."""

from lookalike.client.clients import DEFAULT_TARGET, AsyncClient, Client

__all__ = ["DEFAULT_TARGET", "AsyncClient", "Client"]
