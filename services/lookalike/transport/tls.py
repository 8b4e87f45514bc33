"""A server's side of TLS, with certificates that can be renewed while it runs."""

import ssl
from collections.abc import Callable
from typing import Any

import grpc
import structlog

from lookalike.client.credentials import read_authorities, read_identity
from lookalike.errors import InvalidInputError
from lookalike.transport.settings import TransportSettings

log = structlog.get_logger()

_Files = tuple[tuple[bytes, bytes], bytes | None]  # the key and certificate, and the callers' CAs


def server_tls(settings: TransportSettings) -> grpc.ServerCredentials:
    def configuration(files: _Files) -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration([files[0]], files[1])

    first, renewed = _renewable(settings, configuration)
    return grpc.dynamic_ssl_server_credentials(
        first,
        renewed,  # type: ignore[arg-type]
        require_client_authentication=bool(settings.tls_client_ca),
    )


def http_tls(settings: TransportSettings) -> ssl.SSLContext:
    def context(files: _Files) -> ssl.SSLContext:
        made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        made.load_cert_chain(settings.tls_cert or "", settings.tls_key, password="")
        if files[1]:
            made.verify_mode = ssl.CERT_REQUIRED
            made.load_verify_locations(settings.tls_client_ca)
            # A resumed session would skip the check against authorities that have changed since.
            made.num_tickets = 0
            made.options |= ssl.OP_NO_TICKET
        return made

    current, renewed = _renewable(settings, context)

    def on_hello(connection: Any, *_: object) -> None:
        """OpenSSL calls it in each handshake, whether or not the caller names a host."""
        nonlocal current
        connection.context = current = renewed() or current

    current.sni_callback = on_hello
    return current


def _renewable[T](
    settings: TransportSettings, make: Callable[[_Files], T]
) -> tuple[T, Callable[[], T | None]]:
    """What `make` makes of the files, and a function that makes it anew if they have changed."""

    def read() -> _Files:
        clients = read_authorities(settings.tls_client_ca) if settings.tls_client_ca else None
        return read_identity(settings.tls_cert, settings.tls_key), clients

    in_use = read()

    def renewed() -> T | None:
        nonlocal in_use
        try:
            if (files := read()) == in_use:
                return None
            made, in_use = make(files), files
        except (InvalidInputError, OSError) as error:
            log.warning("keeping the earlier certificate", cause=str(error))
            return None
        return made

    return make(in_use), renewed
