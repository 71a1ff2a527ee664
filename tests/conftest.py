import os

# Tests run side by side, and results on a CPU depend on the number of threads.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import functools
import http.server
import signal
import threading
from pathlib import Path

import pytest
import torch
from hypothesis import settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # before anything imports Triton

# A shell starts its background jobs with Ctrl-C ignored, and several tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _arithmetic():
    """Undoes what a test that trains leaves behind. With denormals flushed, Hypothesis refuses to draw floats."""
    torch.set_flush_denormal(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False


@pytest.fixture(scope="session")
def test_data():
    if not os.environ.get("DIVNORM_TEST_DATA"):
        pytest.skip("DIVNORM_TEST_DATA is not set")
    return Path(os.environ["DIVNORM_TEST_DATA"])


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder, and the address at which a local server offers it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
