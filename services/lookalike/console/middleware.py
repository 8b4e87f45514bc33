"""Middleware that checks each request's host, origin and key, and sets the security headers."""

import ipaddress

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lookalike.client.status import status_of
from lookalike.console.services import browser_key
from lookalike.console.settings import ConsoleSettings
from lookalike.errors import LookalikeError, PermissionDeniedError
from lookalike.records.locations import host_in, is_loopback
from lookalike.transport.access import Access

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    # With no policy allowed, the browser refuses to read any string as markup.
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
}
_HTTP_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "FAILED_PRECONDITION": 409,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}


def error_response(error: LookalikeError) -> Response:
    code, reason = status_of(error)
    body = {"reason": reason, "message": str(error)}
    return JSONResponse(body, _HTTP_STATUSES.get(code.name, 500))


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, settings: ConsoleSettings) -> None:
        self._app = app
        self._settings = settings
        self._access = Access(settings.read_keys, settings.write_keys)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_api = scope["path"].startswith("/api/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("cache-control", "no-store" if is_api else "no-cache")
            await send(message)

        answer, headers = self._app, Headers(scope=scope)
        try:
            self._require_own_host(headers.get("host", ""))
            if is_api:  # The page itself holds no data, and links to it may come from anywhere.
                _require_same_origin(headers)
                self._access.require("GetInfo", headers.items())
                browser_key.set(headers.get("authorization", ""))
        except LookalikeError as error:
            answer = error_response(error)
        await answer(scope, receive, send_with_headers)

    def _require_own_host(self, header: str) -> None:
        """Against DNS rebinding, in which another site points its own name at this address."""
        settings = self._settings
        if settings.tls_cert:  # The browser has checked the name against the certificate.
            return
        name = host_in(header)
        if is_loopback(name) or name in map(str.lower, settings.allowed_hosts):
            return
        if is_loopback(settings.host) or not _is_address(name):
            raise PermissionDeniedError(
                f"this console does not answer to the name {name[:100]!r}; "
                "if the name is yours, give it to `lookalike console --allow-host`"
            )


def _require_same_origin(headers: Headers) -> None:
    if site := headers.get("sec-fetch-site"):
        is_own = site in ("same-origin", "none")
    else:  # Browsers send that header only to HTTPS and to loopback.
        origin = headers.get("origin")
        is_own = origin is None or origin.partition("://")[2] == headers.get("host")
    if not is_own:
        raise PermissionDeniedError("only the console's own page may call it")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
