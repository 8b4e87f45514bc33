import asyncio
import os
import socket
import ssl
import subprocess
import threading
import time
from dataclasses import replace
from email.utils import formatdate
from ipaddress import ip_address
from itertools import count, islice

import pytest
from testbed.image_host import ImageHost
from testbed.servers import program

from lookalike.feeds import (
    DownloadCache,
    DownloadPolicy,
    Photo,
    Skipped,
    addresses,
    fetch_groups,
    fetch_photos,
)
from lookalike.limits import ImageLimits

JPEG = b"\xff\xd8\xff and so on"
QUICK = DownloadPolicy(allow_private=True, backoff=0)


def fetch(*sources: str, **changes) -> list[bytes | str]:
    """Each source's bytes, or why there are none."""
    skipped = Skipped()
    groups = [(None, [Photo(str(number), source)]) for number, source in enumerate(sources)]
    policy, limits = replace(QUICK, **changes), ImageLimits(max_bytes=1000)
    fetched = [data for _, (data,) in fetch_groups(groups, skipped, policy, limits, ordered=True)]
    causes = iter(skipped)
    return [data or next(causes).cause for data in fetched]


def in_turn(*answers):
    turns = iter(answers)
    return lambda handler: next(turns)(handler)


def good(handler):
    handler.reply(200, JPEG)


@pytest.fixture
def names(monkeypatch):
    """A resolver that knows only the test's names, each with an address for every look-up."""
    known: dict[str, list[str]] = {}

    def resolve(host, port, *_, **__):
        host = host.decode() if isinstance(host, bytes) else host
        address = known[host].pop(0) if host in known else str(ip_address(host))
        assert ip_address(address).is_loopback
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return known


def test_only_regular_image_files_within_the_limit_are_read(tmp_path):
    for name, content in {"good": JPEG, "large": JPEG * 100, "text": b"password"}.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "pipe")
    results = fetch(*(str(tmp_path / name) for name in ("good", "large", "text", "pipe", "gone")))
    assert results[0] == JPEG
    for result, cause in zip(
        results[1:], ("limit", "not a JPEG", "regular", "No such"), strict=True
    ):
        assert cause in result


def test_downloads_overlap_and_keep_their_order(image_host):
    together = threading.Barrier(8, timeout=20)

    def answer(handler):
        together.wait()
        handler.reply(200, JPEG + handler.path.encode())

    paths = [f"/{number}" for number in range(8)]
    image_host.answers = dict.fromkeys(paths, answer)
    assert fetch(*(image_host.url + path for path in paths)) == [JPEG + p.encode() for p in paths]


def test_unordered_groups_overtake_a_slow_download(image_host):
    release = threading.Event()
    image_host.answers = {"/slow": lambda handler: release.wait(20) and good(handler), "/": JPEG}
    groups = [(path, [Photo("1", image_host.url + path)]) for path in ("/slow", "/")]
    fetched = fetch_groups(groups, Skipped(), QUICK, ImageLimits(), ordered=False)
    assert next(fetched) == ("/", [JPEG])
    release.set()
    assert list(fetched) == [("/slow", [JPEG])]


def test_a_url_is_downloaded_once_however_far_apart_its_uses_are(image_host):
    image_host.answers = {f"/{number}": JPEG + bytes([number]) for number in range(40)}
    paths = [path for own in image_host.answers for path in (own, "/0", "/gone")]
    photos, cache = [Photo(path, image_host.url + path) for path in paths], DownloadCache()
    for _ in range(2):
        fetched = fetch_photos(photos, skipped := Skipped(), allow_private=True, cache=cache)
        assert [data for _, data in fetched] == [*filter(None, map(image_host.answers.get, paths))]
        assert "404" in next(iter(skipped)).cause
    assert sorted(image_host.requests) == sorted(set(paths))


def test_a_full_cache_keeps_what_is_still_in_use():
    cache = DownloadCache(max_bytes=300)
    for url in "abcde":
        cache.put(url, bytes(99))
        assert cache.get("a")
    assert [url for url in "abcde" if cache.get(url)] == ["a", "d", "e"]


def test_an_endless_catalog_is_read_only_so_far_ahead_and_can_be_abandoned(image_host):
    image_host.answers = {"/": JPEG}
    numbers = count()
    photos = (Photo(str(number), image_host.url) for number in numbers)
    fetched = fetch_photos(photos, Skipped(), allow_private=True)
    assert len(list(islice(fetched, 3))) == 3
    fetched.close()
    assert next(numbers) < 600
    assert image_host.requests == ["/"]  # neighbours share a download


@pytest.mark.parametrize(
    ("answer", "cause", "requests"),
    [
        (lambda h: h.reply(404), "HTTP 404 Not Found", 1),
        (lambda h: h.reply(503), "HTTP 503 Service Unavailable, in 4 attempts", 4),
        (lambda h: h.reply(200, b"<html>"), "web page", 1),
        (lambda h: h.reply(200, content_length="99999"), "limit of 1,000 bytes", 1),
        (lambda h: h.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" + JPEG * 99), "limit of 1,000", 1),
        (lambda h: h.connection.shutdown(socket.SHUT_RDWR), "failed", 4),
        (lambda h: h.reply(302, location="/"), "more than 5 redirects", 6),
        (lambda h: h.reply(302, location="file:///a.jpg"), "not an http(s) URL", 1),
        (lambda h: h.reply(429, retry_after="3600"), "pause of 3,", 1),
        (lambda h: h.reply(429, retry_after=formatdate(time.time() + 86400)), "pause of", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_download_names_its_cause(image_host, answer, cause, requests):
    image_host.answers = {"/": answer}
    assert cause in fetch(image_host.url)[0]
    assert len(image_host.requests) == requests


@pytest.mark.parametrize("url", ["http://", "http://127.0.0.1:99999/", "http://[x]/", "http://\0/"])
def test_a_malformed_url_fails_only_itself(url):
    assert "URL" in fetch(url)[0]


def test_redirects_are_followed_and_spaces_escaped(image_host):
    image_host.answers = {"/a%20b": lambda h: h.reply(301, location="c?d=1"), "/c?d=1": JPEG}
    assert fetch(f"{image_host.url}/a b") == [JPEG]


def test_a_redirects_body_cookies_and_a_urls_password_are_not_used(image_host):
    def endless(handler):
        handler.reply(302, location="/b", content_length=str(2**40), set_cookie="a=b")

    def anonymous(handler):
        handler.reply(400 if {"Cookie", "Authorization"} & set(handler.headers) else 200, JPEG)

    image_host.answers = {"/a": endless, "/b": anonymous}
    url = image_host.url.replace("//", "//me:secret@")
    assert fetch(f"{url}/a", attempts=1, silence=2) == [JPEG]


def test_a_certificate_that_is_not_trusted_is_not_retried(tmp_path):
    context, host = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ImageHost()
    cert, key = tmp_path / "cert", tmp_path / "key"
    make = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=shop"]
    subprocess.run([program("openssl"), *make, "-keyout", key, "-out", cert], check=True)
    context.load_cert_chain(cert, key)
    host.socket = context.wrap_socket(host.socket, server_side=True)
    with host:
        threading.Thread(target=host.handle_request, daemon=True).start()
        assert "bad certificate: self" in fetch(host.url.replace("http", "https"), silence=2)[0]


def test_retry_after_is_honoured(image_host, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(seconds))
    image_host.answers = {"/": in_turn(lambda h: h.reply(429, retry_after="1"), good)}
    assert fetch(image_host.url) == [JPEG]
    assert max(pauses) > 0.5


def test_a_dripping_answer_meets_the_deadline(image_host):
    def drip(handler):
        for byte in b"HTTP/1.1 200 OK\r\nX: " + b"x" * 1000:
            handler.wfile.write(bytes([byte]))
            time.sleep(0.02)

    image_host.answers = {"/": drip}
    assert "timed out" in fetch(image_host.url, deadline=0.2, attempts=1)[0]


def test_a_host_that_keeps_failing_is_left_alone(image_host):
    image_host.answers = {f"/{number}": lambda h: h.reply(500) for number in range(9)}
    urls = [image_host.url + path for path in image_host.answers]
    assert "not tried" in fetch(*urls, concurrency=1, attempts=1, failures_in_a_row=3)[-1]
    assert len(image_host.requests) == 3


def test_private_addresses_are_refused_by_default(image_host, names):
    names["shop.example"] = ["127.0.0.1"]
    skipped = Skipped()
    urls = [image_host.url, f"http://shop.example:{image_host.server_port}/"]
    assert not list(fetch_photos([Photo("1", url) for url in urls], skipped))
    assert ["--allow-private" in problem.cause for problem in skipped] == [True, True]
    assert not image_host.requests


def test_the_checked_address_is_used_and_redirects_are_checked_too(image_host, names, monkeypatch):
    monkeypatch.setattr(addresses, "is_public", lambda address: str(address) == "127.0.0.1")
    port = image_host.server_port
    names["shop.example"] = ["127.0.0.1", "127.0.0.2"]  # a second look-up would go elsewhere
    names["inner.example"] = ["127.0.0.2"]
    hosts = []

    def redirect(handler):
        hosts.append(handler.headers["Host"])
        handler.reply(302, location=f"http://inner.example:{port}/")

    image_host.answers = {"/": redirect}
    (cause,) = fetch(f"http://shop.example:{port}/", allow_private=False)
    assert "inner.example is at the private address 127.0.0.2" in cause
    assert hosts == [f"shop.example:{port}"]
    assert names["shop.example"] == ["127.0.0.2"]


def test_which_addresses_are_public():
    private = "0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.1 169.254.0.1 172.16.0.1 192.168.0.1 224.0.0.1 "
    private += ":: ::1 fe80::1 fd00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    public = ["11.0.0.1", "2a00::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"]
    assert [a for a in private.split() + public if addresses.is_public(ip_address(a))] == public
