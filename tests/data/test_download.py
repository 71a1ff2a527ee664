import hashlib
import http.server
import threading
import time

import pytest
import torchvision
from helpers import study

from divnorm.data.download import download
from divnorm.errors import UserError

CONTENT = b"an archive" * 1000
MD5 = hashlib.md5(CONTENT).hexdigest()


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _seconds: None)


def test_a_server_that_fails_is_asked_again_and_progress_is_shown(tmp_path, monkeypatch, capsys):
    answers = [(503, b""), (200, CONTENT[:100]), (200, CONTENT[::-1]), (200, CONTENT)]

    class Unsteady(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, content = answers.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", len(CONTENT))
            self.end_headers()
            self.wfile.write(content)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Unsteady) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        download(f"http://127.0.0.1:{server.server_port}/a.tgz", MD5, tmp_path / "a.tgz", setting="sources.a")
        server.shutdown()
    assert answers == [] and [path.read_bytes() for path in tmp_path.iterdir()] == [CONTENT]
    assert "100%" in capsys.readouterr().err


def test_a_mirror_may_be_a_folder_and_others_can_read_the_download(tmp_path):
    (tmp_path / "a b.tgz").write_bytes(CONTENT)
    download((tmp_path / "a b.tgz").as_uri(), MD5, tmp_path / "out/a.tgz", setting="sources.a")
    assert (tmp_path / "out/a.tgz").read_bytes() == CONTENT
    assert (tmp_path / "out/a.tgz").stat().st_mode == (tmp_path / "a b.tgz").stat().st_mode


def test_downloads_once(served, tmp_path):
    folder, url = served
    (folder / "a.tgz").write_bytes(CONTENT)
    download(f"{url}/a.tgz", MD5, tmp_path / "a.tgz", setting="sources.a")
    (folder / "a.tgz").unlink()
    download(f"{url}/a.tgz", MD5, tmp_path / "a.tgz", setting="sources.a")
    assert (tmp_path / "a.tgz").read_bytes() == CONTENT


@pytest.mark.parametrize(("name", "message"), [("short.tgz", "MD5"), ("missing.tgz", "404")])
def test_a_bad_download_leaves_nothing(name, message, served, tmp_path):
    folder, url = served
    (folder / "short.tgz").write_bytes(CONTENT[:-1])
    with pytest.raises(UserError, match=f"{message}.*sources.a"):
        download(f"{url}/{name}", MD5, tmp_path / "out/a.tgz", setting="sources.a")
    assert list((tmp_path / "out").iterdir()) == []


def test_addresses_and_checksums_are_those_torchvision_uses():
    downloads, datasets = study().downloads, torchvision.datasets
    assert downloads.cifar100.md5 == datasets.CIFAR100.tgz_md5
    assert downloads.cifar100.url.endswith(datasets.CIFAR100.filename)
    assert (downloads.imagenette.url, downloads.imagenette.md5) == datasets.Imagenette._ARCHIVES["full"]
