"""Fixtures that every part of the suite may use."""

import signal
from collections.abc import Iterator
from pathlib import Path

import pytest
from tests.feeds.image_host import ImageHost, serving_images

from lookalike.sample import draw_catalog

pytest_plugins = ["tests.serving.fixtures"]
# A shell's background jobs ignore Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def sample_catalog(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The table of 96 drawn products: two of each type and colour. Tests must not change it."""
    return draw_catalog(tmp_path_factory.mktemp("sample"), count=96)


@pytest.fixture
def image_host() -> Iterator[ImageHost]:
    with serving_images() as host:
        yield host
