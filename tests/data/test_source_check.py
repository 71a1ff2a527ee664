"""A source must hold the images that are packed under its name, or be gone."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, as_archive, as_folders, as_parquet, as_pickles, pictures, png
from layouts import LAYOUTS, SPEC, laid_out

from divnorm.data import pack as packing
from divnorm.data import source_check
from divnorm.data.pack import pack
from divnorm.data.pictures import Picture
from divnorm.data.source_look import needs_comparing
from divnorm.errors import UserError
from divnorm.spec.datasets import DataSpec

CIFAR = DataSpec(name="cifar100")
OURS, OTHERS = pictures(2), pictures(2, seed=1)
NEW_IMAGE = png(OTHERS["train"][0][0])


@pytest.fixture
def is_due(tmp_path):
    return lambda source: needs_comparing(source, tmp_path / "packed", tmp_path / "memory")


@pytest.fixture
def check(tmp_path, is_due):
    def check(source, spec=CIFAR):
        source_check.check_source(spec, source, tmp_path / "packed", tmp_path / "memory")
        assert not is_due(source)

    return check


@pytest.fixture
def source(tmp_path):
    for path in as_folders(OURS, tmp_path / "source").rglob("*"):
        os.utime(path, (1, 1))  # or a change could fall into the same tick of the file system's clock
    pack(CIFAR, tmp_path / "source", tmp_path / "packed")
    return tmp_path / "source"


def a_bear(source):
    return min(source.glob("train/bear/*.png"))


def forbid_decoding(monkeypatch):
    monkeypatch.setattr(Picture, "decode", lambda picture: pytest.fail(f"{picture.origin} was decoded"))


def as_stored_by_an_earlier_release(packed):
    content = json.loads((packed / "manifest.json").read_text())
    del content["source_look"], content["classes_in_source_order"]
    content |= {"source_state": {"source": "/gone", "stamps": {}, "pages": {}}, "source_checksum": "0123456789"}
    (packed / "manifest.json").write_text(json.dumps(content))


def replace_a_bear(source, content):
    """By a new file of the same name."""
    (bear := a_bear(source)).unlink()
    bear.write_bytes(content)


def swap_labels(source):
    bear, apple = a_bear(source), min(source.glob("train/apple/*"))
    bear.rename(apple.with_name("was-bear.png"))
    apple.rename(bear.with_name("was-apple.png"))


CHANGES = {
    "added": (
        lambda source: laid_out(source, {"test/bear/new.png": NEW_IMAGE}),
        "9 validation images and the packed set 8",
    ),
    "removed": (lambda source: a_bear(source).unlink(), "7 train images"),
    "replaced": (lambda source: replace_a_bear(source, NEW_IMAGE), "other pixels"),
    "damaged": (lambda source: replace_a_bear(source, b""), "cannot be read .*bear"),
    "relabelled": (swap_labels, "other pixels or labels"),
    "class renamed": (
        lambda source: [each.rename(each.with_name("cub")) for each in list(source.glob("*/bear"))],
        "bear, cub",
    ),
    "another split preferred": (lambda source: as_folders({"val": OTHERS["test"]}, source), "other pixels"),
}


@pytest.mark.parametrize("is_recent", [True, False])
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_refused_each_time_and_read_once(name, is_recent, source, check, tmp_path, monkeypatch):
    if not is_recent:
        as_stored_by_an_earlier_release(tmp_path / "packed")
    check(source)
    change, cause = CHANGES[name]
    change(source)
    for _ in range(2):
        with pytest.raises(UserError, match=f"holds other images.*{cause}.*another data_dir and results_dir"):
            check(source)
        forbid_decoding(monkeypatch)


def test_a_split_that_is_written_over_is_seen_and_can_be_put_back(check, tmp_path):
    pack(CIFAR, source := as_pickles(OURS, tmp_path / "source"), tmp_path / "packed")
    content = (source / "train").read_bytes()
    (source / "train").write_bytes((as_pickles(OTHERS, tmp_path / "other") / "train").read_bytes())
    with pytest.raises(UserError, match="other pixels"):
        check(source)
    (source / "train").write_bytes(content)
    check(source)


def test_a_copy_with_the_same_times_is_compared_by_its_pixels(source, check, tmp_path):
    a_bear(copy := shutil.copytree(source, tmp_path / "copy")).write_bytes(NEW_IMAGE)
    with pytest.raises(UserError, match="other pixels"):
        check(copy)


def test_a_source_may_move_with_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(as_folders(OURS, tmp_path / "here/source").parent)
    pack(CIFAR, Path("source"), Path("packed"))
    monkeypatch.chdir(shutil.copytree(tmp_path / "here", tmp_path / "there"))
    assert not needs_comparing(Path("source"), Path("packed"), Path("memory"))
    a_bear(Path("source")).unlink()
    assert needs_comparing(Path("source"), Path("packed"), Path("memory"))


def test_a_folder_that_was_empty_is_watched_too(source, check):
    (source / "train/bear/later").mkdir()
    check(source)
    laid_out(source, {"train/bear/later/new.png": NEW_IMAGE})
    with pytest.raises(UserError, match="9 train images"):
        check(source)


def test_a_change_while_packing_is_seen_later(check, tmp_path, monkeypatch):
    source, write = as_folders(OURS, tmp_path / "source"), packing.write_packed
    monkeypatch.setattr(packing, "write_packed", lambda *given: (write(*given), replace_a_bear(source, NEW_IMAGE))[0])
    pack(CIFAR, source, tmp_path / "packed")
    with pytest.raises(UserError, match="other pixels"):
        check(source)


@pytest.mark.parametrize("layout", [as_folders, as_pickles, as_parquet, as_archive])
def test_a_second_source_must_hold_the_same_pictures_in_whatever_layout(layout, source, check, tmp_path):
    check(layout(OURS, tmp_path / "same"))
    with pytest.raises(UserError, match=f"holds other images.* packed from {source}"):
        check(layout(OTHERS, tmp_path / "other"))
    check(source)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_note_in_each_folder_costs_no_decoding(layout, check, is_due, tmp_path, monkeypatch):
    pack(SPEC, source := laid_out(tmp_path / "source", LAYOUTS[layout]), tmp_path / "packed")
    assert not is_due(source)
    forbid_decoding(monkeypatch)
    monkeypatch.delattr("divnorm.data.layouts.find.unpack")
    for folder in [source, *source.rglob("*/")]:
        (folder / "README.txt").write_text("Unpacked by the admins.")
    assert is_due(source)
    check(source, SPEC)


def test_an_edited_list_of_labels_is_seen(check, tmp_path):
    pack(SPEC, source := laid_out(tmp_path / "source", LAYOUTS["kaggle"]), tmp_path / "packed")
    solution = source / "LOC_val_solution.csv"
    solution.write_text(solution.read_text().replace("n01440764", "n01443537", 1))
    with pytest.raises(UserError, match="other pixels or labels"):
        check(source, SPEC)


def test_a_file_beside_a_named_archive_is_no_change(is_due, tmp_path):
    pack(CIFAR, archive := as_archive(OURS, tmp_path / "source"), tmp_path / "packed")
    archive.with_name("notes.txt").touch()
    assert not is_due(archive)
    shutil.copyfile(as_archive(OTHERS, tmp_path / "other"), archive)
    assert is_due(archive)


def test_skipped_images_may_stay_or_go(check, tmp_path):
    source = laid_out(as_folders(OURS, tmp_path / "source"), {"train/bear/bad.png": b"", "test/bear/bad.png": b""})
    pack(CIFAR, source, tmp_path / "packed", skip_unreadable=True)
    (source / "train/bear/bad.png").unlink()
    check(source)


def test_a_source_may_be_gone_or_purged_but_not_in_part(source, check, tmp_path):
    check(tmp_path / "nowhere")
    for path in list(source.glob("train/*/*")):
        path.unlink()
    with pytest.raises(UserError, match=r"cannot be compared.*holds no images.*take sources\.cifar100 out"):
        check(source)
    for path in list(source.glob("test/*/*")):
        path.unlink()
    check(source)


@pytest.mark.parametrize(("folder", "spec"), [("packed-raw", CIFAR), ("packed-file", DataSpec(name="imagenette"))])
def test_stored_sets_of_version_1_are_compared_by_their_pixels(folder, spec, tmp_path):
    packed = shutil.copytree(ROOT / "tests/reference/stored/version1" / folder, tmp_path / "packed")
    source_check.check_source(spec, as_folders(OURS, tmp_path / "same"), packed, tmp_path / "memory")
    with pytest.raises(UserError, match="other pixels"):
        source_check.check_source(spec, as_folders(OTHERS, tmp_path / "other"), packed, tmp_path / "memory")


def test_a_large_set_of_an_earlier_release_is_compared_by_a_sample_and_only_once(check, tmp_path, monkeypatch):
    pack(SPEC, source := as_folders(pictures(8), tmp_path / "source"), tmp_path / "packed")
    as_stored_by_an_earlier_release(tmp_path / "packed")
    seen, decode = [], Picture.decode
    monkeypatch.setattr(source_check, "SAMPLED_FROM_BYTES", 0)
    monkeypatch.setattr(Picture, "decode", lambda picture: seen.append(picture) or decode(picture))
    check(source, SPEC)
    assert len(seen) == 8  # of 48
    with pytest.raises(UserError, match="other pixels"):
        check(as_folders(pictures(8, seed=1), tmp_path / "other"), SPEC)
    (last := max(source.glob("train/bear/*"))).unlink()
    last.write_bytes(NEW_IMAGE)  # which no sample would show
    with pytest.raises(UserError, match="other pixels"):
        check(source, SPEC)


def test_a_large_archive_of_an_earlier_release_is_not_unpacked_where_it_was(check, tmp_path, monkeypatch):
    pack(CIFAR, archive := as_archive(OURS, tmp_path / "source"), tmp_path / "packed")
    as_stored_by_an_earlier_release(tmp_path / "packed")
    monkeypatch.setattr(source_check, "SAMPLED_FROM_BYTES", 0)
    with pytest.raises(UserError, match="other pixels"):
        check(as_archive(OTHERS, tmp_path / "other"))
    monkeypatch.delattr("divnorm.data.layouts.find.unpack")
    check(archive)


def test_the_look_opens_nothing_in_the_source_and_imports_nothing_heavy(source, tmp_path):
    code = """
import pathlib, sys
from divnorm.data.source_look import needs_comparing
touched = []
sys.addaudithook(lambda event, given: touched.append(str(given[0])) if event in ("open", "os.scandir") else None)
print(needs_comparing(*map(pathlib.Path, sys.argv[1:])), *[path for path in touched if path.startswith(sys.argv[1])])
print(*{"torch", "pyarrow", "scipy", "pandas"} & set(sys.modules))
"""
    laid_out(source, {"train/bear/new.png": NEW_IMAGE})
    said = subprocess.check_output([sys.executable, "-c", code, source, tmp_path / "packed", tmp_path / "memory"])
    assert said.split() == [b"True"] and not (tmp_path / "memory").exists()


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_packing_asks_the_file_system_once_about_each_image(tmp_path):
    code = """
import pathlib, sys
from divnorm.data.pack import DataSpec, pack
pack(DataSpec(name="cifar100"), *map(pathlib.Path, sys.argv[1:]))
"""
    trace = ["strace", "-f", "-qq", "-e", "trace=%%stat", "-o", tmp_path / "calls"]
    source = as_folders(OURS, tmp_path / "source")
    subprocess.run([*trace, sys.executable, "-c", code, source, tmp_path / "packed"], check=True)
    assert len(re.findall(r'/source/.*\.png"', (tmp_path / "calls").read_text())) == 16


def test_a_source_of_links_to_what_is_gone_is_gone(source, check, tmp_path):
    for path in list(source.glob("*/*/*")):
        path.unlink()
        path.symlink_to(tmp_path / "purged")
    check(source)


def test_a_refusal_ends_when_the_source_is_packed_again(source, check, tmp_path):
    laid_out(source, {"train/bear/bad.png": b""})
    with pytest.raises(UserError, match="9 train images"):
        check(source)
    shutil.rmtree(tmp_path / "packed")
    pack(CIFAR, source, tmp_path / "packed", skip_unreadable=True)  # which gives the same fingerprint
    check(source)
