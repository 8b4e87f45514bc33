"""The settings of a server's ports, of who may call it, and of how many calls it admits."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from lookalike.limits import MIB, setting


class TransportSettings(BaseModel):
    host: str = setting("127.0.0.1", "The address to listen on.")
    port: int = setting(50051, "The gRPC port; 0 picks a free one.", ge=0, le=65535)
    http_port: int | None = setting(
        None, "Also answer the unary calls as JSON over HTTP, on this port.", gt=0, le=65535
    )
    probe_port: int | None = setting(
        None, "A second port that serves only health, without TLS.", gt=0, le=65535
    )
    processes: int = setting(1, "How many server processes share the port.", gt=0, le=256)
    read_keys: Path | None = setting(None, "A file of the API keys that may read.")
    write_keys: Path | None = setting(None, "A file of the API keys that may also write.")
    tls_cert: Path | None = setting(None, "Serve TLS with this PEM certificate.")
    tls_key: Path | None = setting(None, "The private key of --tls-cert.")
    tls_client_ca: Path | None = setting(
        None, "Require client certificates (mutual TLS) signed by these authorities."
    )
    behind_mesh: bool = setting(
        False, "Listen beyond loopback without TLS or keys, since a service mesh secures it."
    )
    max_calls: int = setting(512, "Refuse new calls while this many are in progress.", gt=0)
    max_calls_bytes: int = setting(1024 * MIB, "The most request bytes held at once.", gt=0)
    call_seconds: float = setting(300, "The server's own deadline for a call, in seconds.", gt=0)
    drain_seconds: float = setting(
        25, "After SIGTERM, calls in progress get this many seconds to finish.", ge=0
    )
    log_level: Literal["debug", "info", "warning", "error"] = setting(
        "info", "The least level that is logged; debug adds a line for every call."
    )

    @property
    def address(self) -> str:
        """The host, as it is written before a port."""
        return f"[{self.host}]" if ":" in self.host else self.host
