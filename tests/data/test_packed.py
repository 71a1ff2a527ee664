"""Damage to packed photographs stops whoever reads them, though opening them reads almost nothing."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
from layouts import LAYOUTS, SPEC, laid_out

from divnorm.data import packed as reading
from divnorm.data import shards
from divnorm.data.pack import pack
from divnorm.data.packed import PackedSplit
from divnorm.errors import UserError
from divnorm.files import checksum


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "SOURCE_BYTES_PER_SHARD", 1)
        pack(SPEC, laid_out(folder / "source", LAYOUTS["class folders"]), folder / "packed")
    return folder / "packed"


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "packed")


def everything(folder):
    split = PackedSplit(folder, "train")
    return [(split.labels[index], split.content(index)) for index in range(len(split))]


def flip(path, place, bit=0):
    content = bytearray(path.read_bytes())
    content[place] ^= 1 << bit
    path.write_bytes(content)


def test_opening_hashes_only_the_index(whole, monkeypatch):
    hashed = []
    monkeypatch.setattr(reading, "checksum", lambda path: hashed.append(path.name) or checksum(path))
    assert len(everything(whole)) == 9 and hashed == ["train-index.arrow"]


@pytest.mark.parametrize("name", ["train-00000.arrow", "train-00001.arrow", "train-00002.arrow", "train-index.arrow"])
def test_the_damaged_file_is_named(name, copy):
    flip(copy / name, (copy / name).stat().st_size // 2)
    with pytest.raises(UserError, match=f"{name} is missing or damaged"):
        everything(copy)


def test_no_flipped_bit_changes_what_is_read(whole, copy):
    """Mostly in the first and last bytes of a shard, where Arrow describes its content."""
    expected, path, rng, refused = everything(whole), copy / "train-00001.arrow", np.random.default_rng(0), 0
    for place in range(-300, 400, 3):
        flip(path, place, bit := int(rng.integers(8)))
        try:
            assert everything(copy) == expected
        except UserError:
            refused += 1
        flip(path, place, bit)
    assert refused > 30


def test_a_set_whose_index_has_no_crc_is_checked_whole(whole, copy):
    index = pa.ipc.open_file(whole / "train-index.arrow").read_all().drop_columns("crc32")
    with pa.ipc.new_file(copy / "train-index.arrow", index.schema) as writer:
        writer.write_table(index)
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["checksums"]["train-index.arrow"] = checksum(copy / "train-index.arrow")
    (copy / "manifest.json").write_text(json.dumps(manifest))
    assert everything(copy) == everything(whole)
    flip(copy / "train-00001.arrow", 1000)
    with pytest.raises(UserError, match=r"train-00001\.arrow is missing or damaged"):
        PackedSplit(copy, "train")
