"""Where things are: a catalog's path or URL, and whether a host is this machine."""

import ipaddress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit


@dataclass(frozen=True)
class FeedUrl:
    """A table or feed to download. As text, it lacks the parts that may be secret."""

    address: str = field(repr=False)

    def __str__(self) -> str:
        return public_url(self.address)

    @property
    def name(self) -> str:
        return str(self).rstrip("/").rpartition("/")[2]


def locate_catalog(text: str) -> Path | FeedUrl:
    return FeedUrl(text) if text.lower().startswith(("http://", "https://")) else Path(text)


def public_url(url: str) -> str:
    """Without its query and user part, as they may hold a signature or a password."""
    scheme, _, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def host_in(header: str) -> str:
    """The name or address in an HTTP `Host` header, or nothing if that is malformed."""
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


@lru_cache(64)  # Parsing an address is slow, and each HTTP call asks.
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
