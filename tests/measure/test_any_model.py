"""`divnorm.measure`, on a model that the package has never seen."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CLASSES, ROOT, as_folders, pictures
from own_parts import Small
from project import Project
from torch import nn

import divnorm
from divnorm.analysis import filter_correlation, gini, shape_bias
from divnorm.errors import UserError
from divnorm.measure.any_model import built_in_names
from divnorm.networks.weights import probe
from divnorm.workflow.code_hash import closure

SPLITS, MEAN, STD = pictures(per_class=6), (0.1, 0.5, 0.3), (0.5, 0.2, 0.3)
STANDARD = {"mean": MEAN, "std": torch.tensor(STD)}
FEW = {"images": 3, "samples": 1, "dimensions": 20}
QUICK = {
    "attacks": {"points": 2, "steps": 1},
    **dict.fromkeys(["manifolds_relu", "manifolds_other"], FEW | {"probes": 10, "rank": 0}),
    "manifolds_simulated": FEW | {"trials": 3},
}
TIMM = "resnet18.a1_in1k"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return as_folders(SPLITS, tmp_path_factory.mktemp("images"))


@pytest.fixture
def model():
    torch.manual_seed(0)
    return Small(4)


def standardised(images):
    return torch.from_numpy((images / 255 - MEAN) / STD).permute(0, 3, 1, 2).float().contiguous()


@pytest.mark.parametrize("name", sorted(set(built_in_names()) - {"shape_bias", "pool"}))
def test_every_measurement_runs_and_leaves_the_model_alone(name, model, folder):
    table = divnorm.measure(model, name, images=folder, settings=QUICK.get(name), **STANDARD)
    assert len(table) and table.select_dtypes("floating").notna().any().any()
    assert model.training and all(weight.requires_grad for weight in model.parameters()) and not model._forward_hooks


def test_gini_and_correlation_are_those_of_the_plain_functions(model, folder):
    with torch.no_grad():
        expected = gini(model.first(standardised(SPLITS["test"][0])).relu().flatten(1)).mean()
    for images in (folder, folder / "test"):
        table = divnorm.measure(model, "gini", images=images, **STANDARD).set_index("operation")
        assert list(table.index) == ["first", "relu", "pool", "second", "relu#2", "hidden", "relu#3"]
        assert table.gini["relu"] == pytest.approx(expected, rel=1e-5)
    assert divnorm.measure(model, "gini", images=folder / "test/apple", count=2, **STANDARD).images[0] == 2
    second = divnorm.measure(model, "correlation").query("layer == 2").correlation
    assert list(second) == pytest.approx(list(filter_correlation(model.second.weight).mean))


@pytest.mark.parametrize("classes", [None, CLASSES[::-1], ["other", *CLASSES]])
def test_attacks_match_the_models_outputs_with_the_folders(classes, folder):
    images, labels = SPLITS["test"]
    means = torch.stack([standardised(images[labels == label]).mean(dim=(0, 2, 3)) for label in range(4)])
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, len(classes or CLASSES)))
    for output, name in enumerate(classes or CLASSES):  # the nearest mean colour; "other" would always win
        centre = means[CLASSES.index(name)] if name in CLASSES else torch.zeros(3)
        model[2].weight.data[output], model[2].bias.data[output] = 2 * centre, -centre @ centre + 99 * (name == "other")
    table = divnorm.measure(model, "attacks", images=folder, classes=classes, settings=QUICK["attacks"], **STANDARD)
    assert set(table[table.epsilon == 0].accuracy) == {100}


def test_a_users_function_gets_the_batches(model, folder):
    def labels(checkpoint, *, split):
        return {"label": torch.cat([each for _, each in checkpoint.batches(split)])}

    table = divnorm.measure(model, labels, images=folder, settings={"split": "train"}, **STANDARD)
    assert list(np.bincount(table.label)) == [6] * 4


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ginny", {}, "Did you mean 'gini'"),
        ("execute", {}, "no measurement 'execute'"),
        ("simulation", {}, "no measurement 'simulation'"),
        ("gini", {"mean": None}, "Give the mean and std"),
        ("gini", {"images": None}, "needs images"),
        ("gini", {"images": "nowhere"}, "nowhere"),
        ("gini", {"settings": {"sign": "abs"}}, "Did you mean 'signed'"),
        ("gini", {"count": 0}, "images of gini"),
        ("attacks", {"classes": ["a", "b"]}, "2 names, and the model has 4 outputs"),
        ("attacks", {"classes": list("abcd")}, "do not cover"),
    ],
)
def test_a_mistake_is_named(name, options, message, model, folder):
    with pytest.raises(UserError, match=message):
        divnorm.measure(model, name, **{"images": folder, **STANDARD} | options)


def test_the_built_in_measurements_are_those_that_have_rules():
    functions = re.findall(r'"(divnorm\.measure\.\w+:\w+)"', (ROOT / "workflow/rules/measure.smk").read_text())
    assert len(built_in_names()) == len(set(functions)) >= 12


@pytest.mark.parametrize("name", ["gini", "activity", "radial_power"])
def test_the_hash_covers_what_decides_the_layers_and_batches(name):
    deciding = {"divnorm.measure.network", "divnorm.tracing.operations", "divnorm.data.images"}
    assert deciding <= closure(f"divnorm.measure.{name}")


def test_it_can_be_called_whichever_was_imported_first():
    code = "import divnorm.measure.tables; from divnorm import measure; print(callable(measure))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "True\n"


def test_timms_resnet_makes_the_reference_decisions_by_both_ways(test_data, tmp_path):
    """The study scores it on a few of Imagenette's photographs."""
    import timm

    try:
        model = timm.create_model(TIMM, pretrained=True)
    except OSError as error:
        pytest.skip(f"{TIMM} cannot be downloaded: {error}")
    stimuli, project = test_data / "data/cue-conflict", Project.fresh(tmp_path)
    for folder in test_data.glob("data/imagenette/*/*"):
        (project / f"few/{folder.parent.name}/{folder.name}").mkdir(parents=True)
        for photo in sorted(folder.iterdir())[:2]:
            (project / f"few/{folder.parent.name}/{folder.name}/{photo.name}").symlink_to(photo)
    settings = {"pretrained": {"ResNet18": f"timm:{TIMM}"}, "only_models": ["ResNet18"], "device": "cpu"}
    project.write(
        "tiny.yaml", extends="laptop", sources={"imagenette": "few", "cue_conflict": str(stimuli)}, **settings
    )
    project.snakemake("fig27")

    study = divnorm.open_study(project / "results/tiny")
    reference = pd.read_csv(test_data / "reference/shape-bias/resnet18_a1_in1k_decisions.csv").set_index("imagename")
    for table in (study.measurement("shape_bias"), divnorm.measure(model, "shape_bias", images=stimuli)):
        assert shape_bias(table.response, table["shape"], table.texture)[:2] == (17, 60)
        assert list(table.response) == list(reference.object_response[table.stimulus])
    drawn = pd.read_csv(project / "results/tiny/figures/fig27.csv").set_index(["statistic", "category"])
    assert drawn["mean"]["shape_bias", "pooled"] == pytest.approx(100 * 17 / 77) and study.runs.accuracy[0] >= 90


@pytest.fixture(params=[("allow_tf32", True), ("fp32_precision", "tf32")], ids=["older setting", "newer setting"])
def tensorfloat(request):
    """A caller lets a GPU round the inputs of matrix products, as by default it does those of convolutions."""
    torch.backends.cudnn.allow_tf32 = True
    setattr(torch.backends.cuda.matmul, *request.param)


def test_a_measurement_is_in_full_float32_whatever_the_caller_allows(model, tensorfloat):
    def precisions(_checkpoint=None):
        # Models and the compiler read the older settings, which fails if they disagree with the newer.
        assert torch.backends.cudnn.allow_tf32 == (torch.get_float32_matmul_precision() != "highest")
        return pd.DataFrame(
            {"of": [torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision]}
        )

    assert divnorm.measure(model, precisions, size=32).of.tolist() == ["ieee", "ieee"]
    assert len(probe(nn.Sequential(nn.Conv2d(3, 4, 32), nn.Flatten()), 32)) == 8
    assert precisions().of.tolist() == ["tf32", "tf32"]


# The last digits of the activations choose the simulation's projection.
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("name", sorted(set(built_in_names()) - {"shape_bias", "manifolds_simulated"}))
def test_a_real_gpu_measures_what_a_cpu_does(name, folder, tensorfloat):
    torch.manual_seed(0)
    blocks = [(nn.Conv2d(inputs, 32, 3, stride=2), nn.ReLU(), divnorm.DivisiveNorm(k=1.0)) for inputs in (3, 32)]
    model = nn.Sequential(*blocks[0], *blocks[1], nn.Flatten(), nn.Linear(32 * 7 * 7, 4))
    on_cpu, on_gpu = (
        divnorm.measure(model.to(device), name, images=folder, settings=QUICK.get(name), **STANDARD)
        for device in ("cpu", "cuda")
    )
    pd.testing.assert_frame_equal(on_gpu, on_cpu, rtol=1e-4, atol=1e-7)
