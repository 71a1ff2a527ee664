import contextlib
import hashlib
import http.server
import io
import resource
import signal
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


class Unsteady(http.server.BaseHTTPRequestHandler):
    """Each request takes the next of the server's `answers`: a status, or the file and how many bytes to send."""

    def do_GET(self):
        answer, asked = self.server.answers.pop(0), int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.asked.append(asked)
        if isinstance(answer, int):
            return self.send_error(answer)
        (content, sent), start = answer, asked if self.server.resumes else 0
        if start >= len(content):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(content) - start)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        return self.wfile.write(content[start:][:sent])


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Unsteady) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a b.tgz"
        server.asked, server.resumes = [], True
        server.download = lambda: download(url, MD5, tmp_path / "a.tgz", setting="sources.a")
        yield server
        server.shutdown()


def stored_in(folder):
    return [path.read_bytes() for path in folder.iterdir() if path.suffix != ".lock"]


def test_a_download_goes_on_after_any_number_of_cuts_and_shows_its_progress(server, tmp_path, capsys):
    server.answers = [503, *[(CONTENT, 1000)] * 10]
    server.download()
    assert server.asked == [0, *range(0, 10_000, 1000)] and stored_in(tmp_path) == [CONTENT]
    assert "100%" in capsys.readouterr().err


def test_the_next_start_goes_on_where_a_download_gave_up(server, tmp_path):
    server.answers = [(CONTENT, 700), *[503] * 5, (CONTENT, None)]
    with pytest.raises(UserError, match=r"503.*is kept.*sources\.a"):
        server.download()
    assert not (tmp_path / "a.tgz").exists()
    server.download()
    assert server.asked[-1] == 700 and stored_in(tmp_path) == [CONTENT]


def test_a_download_that_was_stopped_after_its_last_byte_is_not_repeated(server, tmp_path, monkeypatch):
    server.answers = [(CONTENT, None), (CONTENT, None)]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(hashlib, "file_digest", lambda *_: signal.raise_signal(signal.SIGINT))
        server.download()
    server.download()
    assert server.asked == [0, len(CONTENT)] and stored_in(tmp_path) == [CONTENT]


def test_a_server_that_cannot_resume_is_asked_for_the_whole_file_but_not_for_ever(server, tmp_path):
    server.resumes, server.answers = False, [(CONTENT, 700)] * 20
    with pytest.raises(UserError, match="Cannot download"):
        server.download()
    server.answers = [(CONTENT, None)] * 2
    server.download()
    assert server.asked[-2:] == [700, 0] and stored_in(tmp_path) == [CONTENT]


def test_pieces_of_two_versions_are_thrown_away(server, tmp_path):
    server.answers = [(CONTENT[::-1], 700), (CONTENT, None), (CONTENT, None)]
    server.download()
    assert server.asked == [0, 700, 0] and stored_in(tmp_path) == [CONTENT]


def test_a_full_disk_is_named(server):
    server.answers = [(CONTENT * 10, None)]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(UserError, match="quota is full"), contextlib.redirect_stderr(io.StringIO()):
            resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
            server.download()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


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
    assert not any(stored_in(tmp_path / "out"))


def test_addresses_and_checksums_are_those_torchvision_uses():
    downloads, datasets = study().downloads, torchvision.datasets
    assert downloads.cifar100.md5 == datasets.CIFAR100.tgz_md5
    assert downloads.cifar100.url.endswith(datasets.CIFAR100.filename)
    assert (downloads.imagenette.url, downloads.imagenette.md5) == datasets.Imagenette._ARCHIVES["full"]
