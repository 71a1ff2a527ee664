import hashlib
import math
import shutil

import numpy as np
import pandas as pd
import pytest
import torchvision
from helpers import png
from safetensors.torch import load_file

from divnorm import analysis
from divnorm.analysis.cue_conflict import decide
from divnorm.data import stimuli
from divnorm.data.categories import CATEGORIES
from divnorm.data.download import download
from divnorm.errors import UserError
from divnorm.measure.shape_bias import evaluate, members_among, read_stimuli
from divnorm.measure.standardised import Standardised


def test_a_category_is_chosen_by_its_mean_probability():
    logits = np.log([[0.3, 0.25, 0.25, 0.2], [0.1, 0.8, 1e-9, 0.1]])
    assert decide(logits, {"one": [0], "two": [1, 2]}) == ["one", "two"]
    assert decide([[0, 1, 1, 5000]], {"one": [0], "two": [1, 2]}) == ["two"]


def test_no_decisions_give_no_bias_and_unequal_lengths_are_refused():
    assert math.isnan(analysis.shape_bias(["x"], ["a"], ["b"]).bias)
    with pytest.raises(ValueError, match="length"):
        analysis.shape_bias(["x"], ["a", "a"], ["b"])


def test_the_published_decisions_give_the_published_counts(test_data):
    folder = test_data / "reference/shape-bias"
    expected = pd.read_csv(folder / "expected.csv")
    assert len(expected) >= 7
    for row in expected.itertuples():
        assert hashlib.sha256((folder / row.file).read_bytes()).hexdigest() == row.sha256
        decisions = pd.read_csv(folder / row.file)
        result = analysis.shape_bias(
            decisions.object_response, decisions.category, decisions.imagename.str.extract(r"-([a-z]+)\d\.png")[0]
        )
        assert result == (row.shape, row.texture, row.other)
        assert result.bias == pytest.approx(row.shape_bias, abs=1e-6)


def test_the_categories_are_the_published_ones(test_data):
    folder = test_data / "reference/shape-bias"
    published = pd.read_csv(folder / "categories.csv").groupby("category").imagenet_index.apply(sorted).to_dict()
    assert members_among((folder / "imagenet_wnids.txt").read_text().split()) == published


def test_resnet18_makes_its_known_decisions(test_data):
    import huggingface_hub

    try:
        weights = huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    resnet, folder = torchvision.models.resnet18(), test_data / "reference/shape-bias"
    resnet.load_state_dict(load_file(weights))
    model = Standardised(resnet, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    members = members_among((folder / "imagenet_wnids.txt").read_text().split())
    table = evaluate(model, members, read_stimuli(test_data / "data/cue-conflict"), 224)
    assert analysis.shape_bias(table.response, table["shape"], table.texture) == (17, 60, 23)
    known = pd.read_csv(folder / "resnet18_a1_in1k_decisions.csv", index_col="imagename").object_response
    assert table.response.tolist() == known[table.stimulus].tolist()


@pytest.fixture
def clone(tmp_path):
    """Laid out as the authors' repository is."""
    for name in (
        f"{stimuli.PUBLISHED_FOLDER}/cat/cat1-dog2.png",
        f"{stimuli.PUBLISHED_FOLDER}/car/car10-car1.png",
        "other/cat1-dog2.png",
    ):
        path = tmp_path / "clone/stimuli" / name
        path.parent.mkdir(parents=True)
        path.write_bytes(png(np.zeros((4, 4, 3), np.uint8)))
    return tmp_path / "clone"


def test_stimuli_are_known_by_their_content_not_their_place(clone, tmp_path):
    assert [stimulus[:2] for stimulus in read_stimuli(clone)] == [("car", "car"), ("cat", "dog")]
    copy = shutil.copytree(clone / "stimuli" / stimuli.PUBLISHED_FOLDER, tmp_path / "copy")
    assert stimuli.identity(copy) == stimuli.identity(clone)
    (copy / "cat/cat1-dog2.png").rename(copy / "cat/cat1-wolf2.png")
    assert stimuli.identity(copy) != stimuli.identity(clone)
    with pytest.raises(UserError, match="wolf2"):
        list(read_stimuli(copy))
    assert "wolf" not in CATEGORIES


def test_downloaded_stimuli_are_checked_by_number_and_size(clone, served, tmp_path, monkeypatch):
    folder, url = served
    shutil.make_archive(folder / "set", "gztar", clone)
    arguments = f"{url}/set.tar.gz", None, tmp_path / "set.tar.gz"
    with pytest.raises(UserError, match="1,280 stimuli"):
        download(*arguments, setting="sources.cue_conflict", check=stimuli.check_published)
    assert not (tmp_path / "set.tar.gz").exists()
    monkeypatch.setattr(stimuli, "PUBLISHED_FILES", 2)
    monkeypatch.setattr(stimuli, "PUBLISHED_BYTES", 2 * len(png(np.zeros((4, 4, 3), np.uint8))))
    download(*arguments, setting="sources.cue_conflict", check=stimuli.check_published)
    assert len(list(read_stimuli(tmp_path / "set.tar.gz"))) == 2
