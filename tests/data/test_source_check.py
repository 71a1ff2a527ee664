"""A source must hold the images that are packed under its name, or be gone."""

import json
import os
import shutil
import subprocess
import sys
import tempfile

import pytest
from helpers import ROOT, as_archive, as_folders, as_parquet, as_pickles, pictures, png
from layouts import LAYOUTS, SPEC, laid_out

from divnorm.data import pack as packing
from divnorm.data import source_check, source_state
from divnorm.data.pack import pack
from divnorm.data.pictures import Picture
from divnorm.errors import UserError
from divnorm.spec.datasets import DataSpec

CIFAR = DataSpec(name="cifar100")
OURS, OTHERS = pictures(2), pictures(2, seed=1)
NEW_IMAGE = png(OTHERS["train"][0][0])


@pytest.fixture
def check(tmp_path):
    return lambda source, spec=CIFAR: source_check.check_source(spec, source, tmp_path / "packed", tmp_path / "memory")


@pytest.fixture
def source(tmp_path):
    pack(CIFAR, as_folders(OURS, tmp_path / "source"), tmp_path / "packed")
    return tmp_path / "source"


def a_bear(source):
    return min(source.glob("train/bear/*.png"))


def forbid(monkeypatch, *steps):
    for step in steps:
        monkeypatch.setattr(
            Picture if step == "decode" else source_check, step, lambda *_, step=step: pytest.fail(step)
        )


def as_stored_without_the_source_state(packed):
    content = json.loads((packed / "manifest.json").read_text())
    del content["source_state"], content["source_checksum"]
    (packed / "manifest.json").write_text(json.dumps(content))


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
    "written over": (lambda source: a_bear(source).write_bytes(NEW_IMAGE), "other pixels"),
    "damaged": (lambda source: a_bear(source).write_bytes(b""), "cannot be read .*bear"),
    "relabelled": (swap_labels, "other pixels or labels"),
    "class renamed": (
        lambda source: [each.rename(each.with_name("cub")) for each in list(source.glob("*/bear"))],
        "bear, cub",
    ),
    "another split preferred": (lambda source: as_folders({"val": OTHERS["test"]}, source), "other pixels"),
}


@pytest.mark.parametrize("has_state", [True, False])
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_refused_each_time_and_read_once(name, has_state, source, check, tmp_path, monkeypatch):
    if not has_state:
        as_stored_without_the_source_state(tmp_path / "packed")
    check(source)
    change, cause = CHANGES[name]
    change(source)
    for _ in range(2):
        with pytest.raises(UserError, match=f"holds other images.*{cause}.*another data_dir and results_dir"):
            check(source)
        forbid(monkeypatch, "decode", "content_checksum")


def test_a_change_that_keeps_size_and_time_is_seen_and_can_be_undone(check, tmp_path):
    pack(CIFAR, source := as_pickles(OURS, tmp_path / "source"), tmp_path / "packed")
    before, content = (source / "train").stat(), (source / "train").read_bytes()
    (source / "train").write_bytes((as_pickles(OTHERS, tmp_path / "other") / "train").read_bytes())
    os.utime(source / "train", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (source / "train").stat().st_size == before.st_size
    with pytest.raises(UserError, match="other pixels"):
        check(source)
    (source / "train").write_bytes(content)
    check(source)


def test_a_folder_that_was_empty_is_watched_too(source, check):
    (source / "train/bear/later").mkdir()
    check(source)
    laid_out(source, {"train/bear/later/new.png": NEW_IMAGE})
    with pytest.raises(UserError, match="9 train images"):
        check(source)


def test_a_change_while_packing_is_seen_later(check, tmp_path, monkeypatch):
    source, write = as_folders(OURS, tmp_path / "source"), packing.write_packed
    monkeypatch.setattr(
        packing, "write_packed", lambda *given: (write(*given), a_bear(source).write_bytes(NEW_IMAGE))[0]
    )
    assert pack(CIFAR, source, tmp_path / "packed").source_checksum is None
    with pytest.raises(UserError, match="other pixels"):
        check(source)


@pytest.mark.parametrize("layout", [as_folders, as_pickles, as_parquet, as_archive])
def test_a_second_source_must_hold_the_same_pictures_in_whatever_layout(layout, source, check, tmp_path):
    check(layout(OURS, tmp_path / "same"))
    with pytest.raises(UserError, match=f"holds other images.* packed from {source}"):
        check(layout(OTHERS, tmp_path / "other"))
    check(source)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_known_again_without_decoding(layout, check, tmp_path, monkeypatch):
    pack(SPEC, source := laid_out(tmp_path / "source", LAYOUTS[layout]), tmp_path / "packed")
    forbid(monkeypatch, "decode")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "no temporary folder"))
    check(shutil.copytree(source, tmp_path / "copy"), SPEC)
    forbid(monkeypatch, "content_checksum")
    check(source.rename(tmp_path / "moved"), SPEC)
    forbid(monkeypatch, "state_of", "_paths_read")
    check(tmp_path / "moved", SPEC)
    check(tmp_path / "copy", SPEC)


def test_an_edited_list_of_labels_is_seen(check, tmp_path):
    pack(SPEC, source := laid_out(tmp_path / "source", LAYOUTS["kaggle"]), tmp_path / "packed")
    solution = source / "LOC_val_solution.csv"
    solution.write_text(solution.read_text().replace("n01440764", "n01443537", 1))
    with pytest.raises(UserError, match="other pixels or labels"):
        check(source, SPEC)


def test_a_moved_archive_is_not_unpacked(check, tmp_path, monkeypatch):
    pack(CIFAR, archive := as_archive(OURS, tmp_path / "source"), tmp_path / "packed")
    monkeypatch.delattr("divnorm.data.layouts.find.unpack")
    check(archive.rename(tmp_path / "renamed.tar.gz"))


def test_a_file_beside_the_splits_costs_no_look_at_every_image(source, check, monkeypatch):
    forbid(monkeypatch, "state_of")
    laid_out(source, {"notes.txt": b""})
    check(source)
    forbid(monkeypatch, "_paths_read")
    check(source)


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
    packed = ROOT / "tests/reference/stored/version1" / folder
    source_check.check_source(spec, as_folders(OURS, tmp_path / "same"), packed, tmp_path / "memory")
    with pytest.raises(UserError, match="other pixels"):
        source_check.check_source(spec, as_folders(OTHERS, tmp_path / "other"), packed, tmp_path / "memory")


def test_without_time_for_all_files_the_folders_still_show_what_was_added(source, check, monkeypatch):
    looked_at, facts = [], source_state._facts
    monkeypatch.setattr(source_state, "SECONDS_FOR_FILES", 0)
    monkeypatch.setattr(source_state, "_facts", lambda path: looked_at.append(path) or facts(path))
    check(source)
    assert sum(path.endswith(".png") for path in looked_at) == 2  # of 16
    laid_out(source, {"train/bear/new.png": NEW_IMAGE})
    with pytest.raises(UserError, match="9 train images"):
        check(source)


def test_a_change_that_was_seen_is_not_forgotten_if_the_comparison_is_interrupted(source, check, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    a_bear(source).write_bytes(NEW_IMAGE)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(source_check, "state_of", interrupt)
        check(source)
    monkeypatch.setattr(source_check, "looks_unchanged", lambda _: True)  # the next sample misses the file
    with pytest.raises(UserError, match="other pixels"):
        check(source)


def test_the_usual_start_imports_nothing_heavy_and_writes_nothing(source, tmp_path):
    code = """
import pathlib, sys
from divnorm.data.source_check import DataSpec, check_source
check_source(DataSpec(name="cifar100"), *map(pathlib.Path, sys.argv[1:]))
print(*{"torch", "pyarrow", "scipy", "pandas"} & set(sys.modules))
"""
    heavy = subprocess.check_output([sys.executable, "-c", code, source, tmp_path / "packed", tmp_path / "memory"])
    assert not heavy.split() and not (tmp_path / "memory").exists()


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
