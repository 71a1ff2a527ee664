"""Finding a data set among what else lies in a folder, and saying what was found."""

import io
import shutil
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import CLASSES, as_archive, as_folders, as_parquet, as_pickles, pictures, png, study
from layouts import CLASS_TARS, IDS, LAYOUTS, SPEC, TRAIN_ROWS, laid_out, parquet_file, table, tar, under

from divnorm.cli.data_found import describe
from divnorm.data import stimuli
from divnorm.data.layouts import match
from divnorm.data.layouts.archives import unpack
from divnorm.data.layouts.find import open_source, survey
from divnorm.data.pack import pack
from divnorm.errors import UserError
from divnorm.results.plan import Plan
from divnorm.spec.datasets import DataSpec
from divnorm.workflow.preflight import check_sources

CIFAR = DataSpec(name="cifar100")
OURS, OTHERS = pictures(2), pictures(3, seed=1)


def size(source, spec=CIFAR):
    seen = survey(source, spec)
    return seen.classes, seen.training_images, seen.validation_images


def plan_for(source, tmp_path, **settings):
    datasets = {"cifar100": "cifar100", "imagenet": None}
    return Plan(
        study(datasets=datasets, sources={"cifar100": str(source)}, data_dir=str(tmp_path / "data"), **settings)
    )


def test_each_data_set_is_found_in_a_folder_of_many(tmp_path):
    as_pickles(OURS, tmp_path / "cifar-100-python")
    as_folders(OTHERS, tmp_path / "cifar10")
    as_parquet(OTHERS, tmp_path / "pets")
    as_folders(OTHERS, tmp_path / "imagenette2")
    as_folders(OTHERS, tmp_path / "tiny-imagenet-200")
    laid_out(tmp_path, under("kaggle", LAYOUTS["kaggle"]) | {"cifar-100-python.tar.gz": b"", "code/train/x.py": b""})
    (tmp_path / "latest").symlink_to("gone")
    (tmp_path / "pets/all").symlink_to("..")
    assert size(tmp_path) == (CLASSES, 8, 8)
    assert size(tmp_path, SPEC) == (IDS, 9, 6)
    assert survey(tmp_path, DataSpec(name="imagenette")).place == tmp_path / "imagenette2"


def test_a_doubt_is_not_settled_by_guessing(tmp_path):
    as_folders(OTHERS, tmp_path / "cifar10")
    as_folders(OTHERS, tmp_path / "mnist")
    with pytest.raises(UserError, match=r"other data sets: .*cifar10, .*mnist"):
        size(tmp_path)
    as_folders(OURS, tmp_path / "cifar100")
    as_folders(OURS, tmp_path / "cifar100-noisy")
    with pytest.raises(UserError, match=r"several .*cifar100, .*cifar100-noisy"):
        size(tmp_path)


def test_a_broken_copy_gives_way_to_its_archive_and_not_to_another_set(tmp_path):
    archive = as_archive(OURS, tmp_path).rename(tmp_path / "cifar-100-python.tar.gz")
    as_folders(OTHERS, tmp_path / "pets")
    (tmp_path / "cifar-100-python/test").unlink()
    assert survey(tmp_path, CIFAR).place == archive and size(tmp_path) == (CLASSES, 8, 8)
    archive.unlink()
    with pytest.raises(UserError, match="cifar-100-python/test does not exist"):
        size(tmp_path)


def test_the_hubs_cache_is_read_at_its_main_revision_through_its_links(tmp_path):
    for name, revision, splits in (("cifar100", "new", OURS), ("cifar100", "old", OTHERS), ("cifar10", "new", OTHERS)):
        repository = tmp_path / f"hub/datasets--uoft-cs--{name}"
        laid_out(repository, {"refs/main": b"new", "blobs/x": b""})
        for file in list(as_parquet(splits, repository / "snapshots" / revision / "plain").iterdir()):
            file.symlink_to(file.rename(repository / "blobs" / f"{revision}{hash(file)}"))
    assert size(tmp_path) == (CLASSES, 8, 8)
    next(tmp_path.glob("hub/*cifar100/blobs/new*")).unlink()
    with pytest.raises(UserError, match="parquet is a link that leads nowhere"):
        size(tmp_path)


def test_a_cache_of_paths_is_read_from_those_files(tmp_path):
    source = laid_out(tmp_path, {"0.jpg": TRAIN_ROWS[0][0]})
    paths = pa.array([{"bytes": None, "path": str(source / name)} for name in ("0.jpg", "gone.jpg")])
    for split in ("train", "test"):
        pq.write_table(table(TRAIN_ROWS[:2]).set_column(0, "image", paths), source / f"{split}.parquet")
    there, gone = open_source(source, tmp_path).splits["train"][0].read()
    assert there.content == TRAIN_ROWS[0][0] and "gone.jpg, which leads nowhere" in gone.origin


def test_clutter_and_stray_links_change_nothing(tmp_path):
    source = as_folders(OURS, tmp_path / "source")
    expected = pack(CIFAR, source, tmp_path / "expected").fingerprint
    clutter = "@eaDir/0.png/THUMB.png", "#recycle/0.png", "$RECYCLE.BIN/0.png", "lost+found/0.png", "Thumbs.db"
    for folder in ("", "train", "test", "train/bear"):
        laid_out(source / folder, dict.fromkeys(clutter, png(OTHERS["train"][0][0])))
        (source / folder / "notes.txt").symlink_to("gone")
    for link, aim in (("train/latest", "gone"), ("train/bear/loop", "loop"), ("train/bear/up", "..")):
        (source / link).symlink_to(aim)
    (source / "ILSVRC2012_img_train.tar").symlink_to("gone")
    assert pack(CIFAR, source, tmp_path / "packed").fingerprint == expected


@pytest.mark.parametrize("inner", [lambda split, name: "images", lambda split, name: f"{split}-{name}"])
def test_folders_that_only_store_a_class_are_no_classes(inner, tmp_path):
    for path in list(as_folders(OURS, tmp_path).glob("*/*/*")):
        folder = path.parent / (inner(*path.parts[-3:-1]) + str(len(list(path.parent.glob("*/*")))))
        folder.mkdir()
        shutil.move(path, folder)
    assert size(tmp_path) == (CLASSES, 8, 8)


@pytest.mark.parametrize(("links", "message"), [(["val"], "val is a link"), (["train/x", "test/x"], "nowhere: x")])
def test_a_split_or_a_class_that_is_gone_is_not_passed_over(links, message, tmp_path):
    as_folders(OURS, tmp_path)
    for link in links:
        (tmp_path / link).symlink_to("gone")
    with pytest.raises(UserError, match=message):
        size(tmp_path)


def test_an_image_that_is_gone_stops_the_start_unless_it_may_be_skipped(tmp_path):
    source = as_folders(OURS, tmp_path / "source")
    (source / "train/bear/lost.png").symlink_to("gone")
    with pytest.raises(UserError, match=r"1 images that are links leading nowhere: .*bear/lost\.png"):
        check_sources(plan_for(source, tmp_path), ["cifar100"])
    check_sources(plan_for(source, tmp_path, packing={"skip_unreadable": True}), ["cifar100"])
    train = pack(CIFAR, source, tmp_path / "packed", skip_unreadable=True).splits["train"]
    assert train.images == 8 and "lost.png, which leads nowhere" in train.skipped[0]


def test_plan_says_what_it_found_before_and_after_packing(tmp_path):
    plan = plan_for(as_folders(pictures(), tmp_path / "source"), tmp_path)
    contents = "4 classes (apple, bear, cloud, dolphin), 32 training images, 16 validation images. "
    contents += "The complete CIFAR-100 has 100 classes, 50,000 training and 10,000 validation images."
    assert describe(plan, "cifar100").startswith(f"class folders in {tmp_path / 'source'}. {contents}")
    pack(CIFAR, tmp_path / "source", plan.packed("cifar100"))
    assert describe(plan, "cifar100").startswith(f"packed in {plan.packed('cifar100')}. {contents}")


@pytest.mark.parametrize(("layout", "known"), [("official tars", (IDS, None, 6)), ("webdataset", (None, None, None))])
def test_large_tars_are_not_read_just_to_look(layout, known, tmp_path, monkeypatch):
    monkeypatch.setattr(match, "QUICK_BYTES", 0)
    assert size(laid_out(tmp_path, LAYOUTS[layout]), SPEC) == known


def test_the_training_tar_is_not_unpacked_under_any_name(tmp_path):
    laid_out(tmp_path, {"big.tar": tar(CLASS_TARS)})
    with pytest.raises(UserError, match="no folder named val"):
        open_source(tmp_path / "big.tar", tmp_path / "scratch", SPEC)
    assert not (tmp_path / "scratch").exists()


def test_a_whole_set_may_be_named_for_a_split(tmp_path):
    laid_out(tmp_path, {"train_and_val.tar": tar(LAYOUTS["class folders"])})
    assert size(tmp_path / "train_and_val.tar", SPEC) == (IDS, 9, 6)


def test_timms_thousand_numbers_are_the_sorted_wordnet_ids(test_data, tmp_path):
    ids = (test_data / "reference/shape-bias/imagenet_wnids.txt").read_text().split()
    shard = tar({f"{label}.{kind}": b"%d" % label for label in range(1000) for kind in ("cls", "jpg")})
    laid_out(tmp_path, {"imagenet1k-train-0000.tar": shard, "imagenet1k-validation-00.tar": shard})
    source = open_source(tmp_path, tmp_path, SPEC)
    assert source.classes == ids
    assert all(int(each.content) == each.label for each in source.splits["validation"][0].read())


def test_one_large_row_group_is_not_held_in_memory(tmp_path):
    rng = np.random.default_rng(0)
    rows = table([(rng.bytes(20_000), 0) for _ in range(3000)])
    pq.write_table(rows, tmp_path / "train.parquet", write_batch_size=32)
    del rows
    laid_out(tmp_path, {"test.parquet": parquet_file(TRAIN_ROWS)})
    before = pa.total_allocated_bytes()
    held = [pa.total_allocated_bytes() - before for _ in open_source(tmp_path, tmp_path).splits["train"][0].read()]
    assert len(held) == 3000 and max(held) < (tmp_path / "train.parquet").stat().st_size / 4


def tar_of(path, *members):
    with tarfile.open(path, "w") as archive:
        for name, kind, aim in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, aim, 0 if aim else 2
            archive.addfile(member, None if aim else io.BytesIO(b"ok"))
    return path


def test_a_tar_is_unpacked_without_the_filters_that_debians_python_lacks(tmp_path, monkeypatch):
    monkeypatch.delattr(tarfile.TarFile, "extractall")
    (tmp_path / "mine").write_text("mine")
    links = (
        ("soft", tarfile.SYMTYPE, "a/file"),
        ("hard", tarfile.LNKTYPE, "a/file"),
        ("out", tarfile.SYMTYPE, "../mine"),
    )
    folder = unpack(tar_of(tmp_path / "a.tar", ("/a/file", tarfile.REGTYPE, ""), *links), tmp_path / "a")
    assert [(folder / name).read_text() for name in ("a/file", "soft", "hard")] == ["ok"] * 3
    assert not (folder / "out").exists()


@pytest.mark.parametrize(
    "members",
    [[("../x", tarfile.REGTYPE, "")], [("up", tarfile.SYMTYPE, ".."), ("up/x", tarfile.REGTYPE, "")]],
)
def test_nothing_is_unpacked_outside_its_folder(members, tmp_path):
    with pytest.raises(UserError, match="Cannot unpack"):
        unpack(tar_of(tmp_path / "a.tar", *members), tmp_path / "a")
    assert not (tmp_path / "x").exists()


def test_stimuli_are_found_past_clutter(tmp_path):
    name = f"{stimuli.PUBLISHED_FOLDER}/cat/cat1-dog2.png"
    expected = stimuli.identity(laid_out(tmp_path / "clean", {name: b"x"}))
    thumbnail = name.replace("cat/", "cat/@eaDir/") + "/THUMB.jpg"
    source = laid_out(tmp_path / "other", {f"__MACOSX/{name}": b"", f"set/{name}": b"x", f"set/{thumbnail}": b""})
    assert stimuli.identity(source) == expected
    (source / "set" / name).with_name("cat2-dog1.png").symlink_to("gone")
    with pytest.raises(UserError, match="leads nowhere"):
        stimuli.identity(source)
