"""ImageNet with blurred faces is a data set of its own, and is never taken for the paper's."""

import pytest
from helpers import study
from layouts import LAYOUTS, SPEC, laid_out, tar, under

from divnorm.claims.conditions import can_decide
from divnorm.claims.table import CLAIMS
from divnorm.data.layouts.find import paths_read
from divnorm.data.pack import pack
from divnorm.errors import UserError
from divnorm.results.plan import Plan
from divnorm.spec.datasets import BLURRED, DataSpec

OWN_SPEC = SPEC.model_copy(update={"name": BLURRED})
USUAL = LAYOUTS["class folders"]


def blurred(pattern):
    return {
        f"{pattern.format(split)}/{rest}": content
        for name, content in USUAL.items()
        for split, _, rest in [name.partition("/")]
    }


@pytest.mark.parametrize("pattern", ["{0}_blurred", "{0}_blurred/{0}_blurred", "{0}/{0}_blurred"])
@pytest.mark.parametrize("is_split_named", [False, True])
def test_it_is_packed_under_its_own_name_and_refused_under_imagenets(pattern, is_split_named, tmp_path):
    source = laid_out(tmp_path / "source", blurred(pattern)) / (pattern.format("train") if is_split_named else "")
    with pytest.raises(UserError, match=rf"blurred faces.*datasets: \{{imagenet: {BLURRED}\}}"):
        pack(SPEC, source, tmp_path / "packed")
    assert [split.images for split in pack(OWN_SPEC, source, tmp_path / "packed").splits.values()] == [9, 6]


@pytest.mark.parametrize("usual", ["class folders", "kaggle"])
def test_beside_the_usual_imagenet_each_name_finds_its_own(usual, tmp_path):
    source = laid_out(tmp_path / "source", LAYOUTS[usual] | blurred("{0}_blurred"))
    assert paths_read(source, SPEC)[0].name == "train"
    assert paths_read(source, OWN_SPEC) == [source / "train_blurred", source / "val_blurred"]


def test_its_archives_have_to_be_unpacked_and_may_then_stay(tmp_path):
    files = blurred("{0}_blurred")
    archives = {
        f"{name}.tar.gz": tar({path: files[path] for path in files if path.startswith(name)}, "w:gz")
        for name in ("train_blurred", "val_blurred")
    }
    source = laid_out(tmp_path, under("source", archives)) / "source"
    for named in (source, source / "train_blurred.tar.gz"):
        with pytest.raises(UserError, match="blurred faces"):
            paths_read(named, SPEC)
        with pytest.raises(UserError, match=r"Unpack train_blurred\.tar\.gz"):
            paths_read(named, OWN_SPEC)
    assert paths_read(laid_out(source, files), OWN_SPEC)[0] == source / "train_blurred"


def test_it_decides_no_claim():
    def decided(dataset):
        plan = Plan(study("paper", datasets={"cifar100": None, "imagenet": dataset}, seeds=3))
        return [claim for claim in CLAIMS if can_decide(claim, plan)]

    assert decided("imagenet") and not decided(BLURRED)


def test_a_data_set_that_a_study_added_under_this_name_keeps_its_key():
    added = Plan(study("paper", datasets={BLURRED: {"like": "imagenet"}})).datasets[BLURRED]
    assert added == DataSpec(name=BLURRED, side=224, short_side=256, jpeg_quality=90)
