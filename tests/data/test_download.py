import hashlib

import pytest
import torchvision
from helpers import study

from divnorm.data.download import download
from divnorm.errors import UserError

CONTENT = b"an archive" * 1000
MD5 = hashlib.md5(CONTENT).hexdigest()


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
