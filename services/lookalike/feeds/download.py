"""Downloading one image: deadlines, a size cap, redirects and polite retries."""

import asyncio
import random
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from ssl import SSLCertVerificationError

import httpcore
import httpx

from lookalike.errors import DownloadError
from lookalike.feeds.addresses import PublicOnly
from lookalike.images import ImageLimits

_REDIRECTS = {301, 302, 303, 307, 308}
_TRY_AGAIN = {408, 425, 429, 500, 502, 503, 504}
_HEADERS = {
    "User-Agent": "Lookalike image import",
    "Accept": "image/*",
    "Accept-Encoding": "identity",  # nothing is inflated, so the size cap is exact
}


@dataclass(frozen=True)
class DownloadPolicy:
    """Times are in seconds."""

    allow_private: bool = False
    concurrency: int = 16
    attempts: int = 4
    redirects: int = 5
    silence: float = 10  # to connect, and between bytes
    deadline: float = 60  # for one attempt, however steadily it drips
    backoff: float = 0.5  # doubles with each attempt
    longest_wait: float = 120  # a host that asks for more is given up on
    failures_in_a_row: int = 50  # downloads, after which a host counts as down


class _TransientError(Exception):
    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


@dataclass
class _Host:
    paused_until: float = 0  # by the monotonic clock
    failures: int = 0


class Downloader:
    """For use within one event loop."""

    def __init__(self, policy: DownloadPolicy, limits: ImageLimits) -> None:
        self._policy = policy
        self._limits = limits
        self._slots = asyncio.Semaphore(policy.concurrency)
        self._hosts: defaultdict[bytes, _Host] = defaultdict(_Host)
        # httpx's own client offers no say in where it connects.
        self.pool = httpcore.AsyncConnectionPool(
            ssl_context=httpx.create_ssl_context(),
            max_connections=2 * policy.concurrency,
            keepalive_expiry=15,
            network_backend=None if policy.allow_private else PublicOnly(),
        )

    async def get(self, address: str) -> bytes:
        url = _parse(httpx.URL(), address)
        host = self._hosts[url.netloc]
        for attempt in range(self._policy.attempts):
            await self._await_turn(host)
            try:
                data = await self._attempt(url)
            except _TransientError as error:
                cause = str(error)
                if error.retry_after is not None:  # it is meant for all our requests to the host
                    resume = time.monotonic() + error.retry_after
                    host.paused_until = max(host.paused_until, resume)
                elif attempt + 1 < self._policy.attempts:
                    await asyncio.sleep(self._policy.backoff * 2**attempt * random.uniform(0.5, 1))
            else:
                host.failures = 0
                return data
        host.failures += 1
        raise DownloadError(f"{cause}, in {self._policy.attempts} attempts")

    async def _await_turn(self, host: _Host) -> None:
        if host.failures >= self._policy.failures_in_a_row:
            raise DownloadError(f"not tried, as the host failed {host.failures} downloads in a row")
        while (wait := host.paused_until - time.monotonic()) > 0:
            if wait > self._policy.longest_wait:
                raise DownloadError(f"the host asks for a pause of {wait:,.0f} s; run again later")
            await asyncio.sleep(wait)

    async def _attempt(self, url: httpx.URL) -> bytes:
        try:
            async with self._slots, asyncio.timeout(self._policy.deadline):
                for _ in range(self._policy.redirects + 1):
                    answer = await self._request(url)
                    if isinstance(answer, bytes):
                        return answer
                    url = answer
        except (TimeoutError, httpcore.TimeoutException) as error:
            raise _TransientError("the download timed out") from error
        except (OSError, httpcore.NetworkError, httpcore.ProtocolError) as error:
            if isinstance(reason := next(iter(error.args), error), SSLCertVerificationError):
                raise DownloadError(f"bad certificate: {reason.verify_message}") from error
            cause = str(error) or "the connection broke"
            raise _TransientError(f"the download failed: {cause}") from error
        except UnicodeError as error:
            raise DownloadError("the URL's host name is not valid") from error
        raise DownloadError(f"more than {self._policy.redirects} redirects")

    async def _request(self, url: httpx.URL) -> bytes | httpx.URL:
        """The body, or where the host redirects to."""
        async with self.pool.stream(
            "GET",
            httpcore.URL(
                scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
            ),
            headers=[("Host", url.netloc), *_HEADERS.items()],
            extensions={"timeout": dict.fromkeys(("connect", "read"), self._policy.silence)},
        ) as response:
            headers = httpx.Headers(response.headers)
            status = f"HTTP {response.status} {httpx.codes.get_reason_phrase(response.status)}"
            if response.status in _REDIRECTS and "location" in headers:
                return _parse(url, headers["location"])
            if response.status in _TRY_AGAIN:
                raise _TransientError(status, _seconds(headers.get("retry-after", "")))
            if response.status != 200:
                raise DownloadError(status)
            self._limits.require_bytes(int(headers.get("content-length", 0)))
            body = bytearray()
            async for chunk in response.aiter_stream():
                body += chunk
                self._limits.require_bytes(len(body))
            return bytes(body)


def _parse(base: httpx.URL, reference: str) -> httpx.URL:
    try:
        url = base.join(reference) if base.is_absolute_url else httpx.URL(reference)
    except (httpx.InvalidURL, ValueError) as error:
        raise DownloadError(f"not a valid URL: {error}") from error
    if url.scheme not in ("http", "https") or not url.raw_host or not 0 < (url.port or 80) < 2**16:
        raise DownloadError("not an http(s) URL with a valid host and port")
    return url


def _seconds(retry_after: str) -> float | None:
    """The header holds either seconds or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        date = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
