"""Python clients for Lookalike's services."""

from lookalike.client.clients import DEFAULT_TARGET, AsyncClient, Client
from lookalike.client.credentials import Credentials

__all__ = ["DEFAULT_TARGET", "AsyncClient", "Client", "Credentials"]
