"""`make demo` ends with the console. A ready model stands in for its training."""

import os
import pty
import shutil
import subprocess
import sys

import httpx
import pytest
from scripts import demo


@pytest.fixture
def start(tiny_model, sample_catalog, tmp_path):
    shutil.copytree(
        tiny_model.path, tmp_path / demo.STATE / demo.catalog_key(sample_catalog) / "model"
    )
    env = os.environ | {"CATALOG": str(sample_catalog), "CI": "", "LOOKALIKE_TLS_CA": "absent"}
    return lambda *command, **streams: subprocess.Popen(
        [sys.executable, *command, demo.__file__], cwd=tmp_path, env=env, text=True, **streams
    )


def test_it_ends_by_itself_in_a_pipe(start):
    with start(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert "Console: http://127.0.0.1:" in process.stdout.read()
    assert process.returncode == 0


def test_it_serves_until_ctrl_c_at_a_terminal(start):
    log_in = "import os, sys; os.login_tty(0); os.execl(p := sys.executable, p, sys.argv[1])"
    keyboard, terminal = pty.openpty()
    with start("-c", log_in, stdin=terminal) as process, os.fdopen(keyboard) as screen:
        os.close(terminal)
        try:
            address = next(line for line in screen if line.startswith("Console: ")).split()[-1]
            assert "Ctrl-C" in next(screen)
            info = httpx.get(f"{address}api/info", trust_env=False, timeout=60)
            assert info.json()["products"] == "96"
        finally:
            os.write(keyboard, b"\x03")
        assert process.wait() == 0
