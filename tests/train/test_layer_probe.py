"""Runs of two versions of one of our layers are never averaged, resumed or measured as if they were one."""

import re
import shutil
from types import SimpleNamespace

import pytest
import torch
from helpers import ROOT, rewrite_record, study

from divnorm import DivisiveNorm, load_model
from divnorm.errors import UserError
from divnorm.networks import alexnet, probe, streamline
from divnorm.networks.probe import probe_layers
from divnorm.nn import architecture, banded, divisive, norms, plain, variants
from divnorm.results.layer_probe import TOLERANCE, agree, layers_in, original_layers
from divnorm.results.plan import Run
from divnorm.results.record import check_alike, read_record
from divnorm.spec.resolve import recipe
from divnorm.train.execute import train
from divnorm.workflow import layer_check
from divnorm.workflow.code_hash import PROBED_NETWORKS, source_file

OPTIONS = {"device": "cpu", "threads": 1}
ORIGINAL = original_layers()["probe"]
OLD_RUN = next(ROOT.glob("tests/reference/stored/version1/finished/runs/*/*/seed0"))
REFUSAL = "the code of `divisive` in divnorm/nn/ was edited"


def changed(module, name, change):
    """An edit that passes a function's result through `change`."""
    real = getattr(module, name)
    return lambda patch: patch.setattr(module, name, lambda *given, **named: change(real(*given, **named)))


def steeper(output):
    """The same values, with a gradient that is 1% larger."""
    return output + 0.01 * (output - output.detach())


def without_gradient_of_lam(values):
    return values | {"lam": values["lam"].detach()}


def raised_bound(name):
    return lambda patch: patch.setitem(architecture.LOWER_BOUNDS, name, architecture.LOWER_BOUNDS[name] + 0.001)


edit_the_gradient = changed(banded, "divide", steeper)


def test_the_layers_are_those_of_the_release_before_the_probe():
    """An edit of a layer or of the probe's cases would make everyone's stored runs useless."""
    assert {name.split()[0] for name in ORIGINAL} == {*architecture.BUILT_IN_NORMS, *architecture.BUILT_IN_NETWORKS}
    for name, numbers in probe_layers(ORIGINAL).items():
        assert numbers == pytest.approx(ORIGINAL[name], abs=TOLERANCE / 10, rel=0), name


@pytest.mark.parametrize("path", ["plain", "banded", "fused", "float64"])
def test_other_rounding_is_no_edit(path, monkeypatch):
    if path == "float64":
        real = probe._response
        monkeypatch.setattr(probe, "_response", lambda layer, maps: real(layer.double(), maps.double()))
    else:
        monkeypatch.setattr(probe, "PATHS", (path, path))
    assert probe_layers(["divisive"])["divisive"] == pytest.approx(ORIGINAL["divisive"], abs=TOLERANCE / 10, rel=0)


def test_an_edit_of_any_network_that_the_probe_runs_is_probed_again():
    text = "".join(source_file(module).read_text() for module in (probe.__name__, *PROBED_NETWORKS))
    assert set(re.findall(r"from (divnorm\.networks\S*) import", text)) == set(PROBED_NETWORKS)


def test_the_probe_neither_heeds_nor_changes_the_callers_state():
    state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
        found = probe_layers(["divisive", "alexnet layout=cifar100"])
    assert all(agree(numbers, ORIGINAL[name]) for name, numbers in found.items())
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("divisive", edit_the_gradient),
        ("divisive", changed(divisive, "divisive_plain", lambda b: 1.001 * b)),
        ("divisive", changed(divisive, "bounded_for", without_gradient_of_lam)),
        ("divisive", changed(plain, "reach", lambda radius: radius + 1)),
        *[("divisive", raised_bound(name)) for name in architecture.LOWER_BOUNDS],
        ("divisive exponent", changed(variants, "_power", steeper)),
        ("divisive surround", changed(variants, "_local_mean", lambda mean: 1.01 * mean)),
        ("divisive pool=sheet", changed(variants, "grid", lambda sides: sides[::-1])),
        ("group", changed(norms, "map_group_norm", steeper)),
        ("layer", changed(norms, "map_layer_norm", torch.relu)),
        ("lrn", lambda patch: patch.setattr(norms, "local_response_norm", lambda maps, *_: maps / 2**0.75)),
        ("alexnet layout=cifar100", lambda patch: patch.setattr(alexnet, "POOLED_BLOCKS", (1, 3, 5))),
        ("alexnet layout=cifar100", changed(streamline.MatrixReadout, "forward", steeper)),
    ],
)
def test_an_edit_shows_in_its_own_layer_alone(name, edit, monkeypatch):
    edit(monkeypatch)
    found = probe_layers([name, "batch"])
    assert not agree(found[name], ORIGINAL[name]) and agree(found["batch"], ORIGINAL["batch"])


@pytest.mark.parametrize(
    ("model", "names"),
    [
        ([{"divisive": {"exponent": 1, "pool": "ring"}}], {"divisive exponent", "divisive pool=ring"}),
        ([{"divisive": {"surround": 3}}, {"divisive": {"learn": ["k"]}}], {"divisive surround", "divisive"}),
        (["lrn", "torch.nn:PReLU"], {"lrn"}),
    ],
)
def test_a_recipe_names_its_layers(model, names):
    network = recipe(study(models={"Mine": model}), "Mine", "cifar100").network
    assert layers_in(network) == {*names, "alexnet layout=cifar100"} <= ORIGINAL.keys()


def test_a_divisive_layer_inside_a_users_network_is_probed():
    network = recipe(study(models={"Mine": {"network": "my:net", "norms": []}}), "Mine", "cifar100").network
    assert list(probe.probe_of(network, torch.nn.Sequential(DivisiveNorm(pool="all")))) == ["divisive pool=all"]


def test_runs_of_two_layers_are_neither_read_together_nor_loaded(small_run, packed, monkeypatch):
    def trained(model):
        train(run := small_run(model, epochs=1), packed, **OPTIONS)
        return {run.folder: read_record(run.folder)}

    before = trained("DivisiveBatch")
    without_probe = {folder: record.model_copy(update={"layer_probe": None}) for folder, record in before.items()}
    with monkeypatch.context() as patch:
        edit_the_gradient(patch)
        after, unaffected = trained("DivisiveGroup"), trained("Batch")
        for folder in (*before, OLD_RUN):
            with pytest.raises(UserError, match=REFUSAL):
                load_model(folder)
    for earlier in (before, without_probe):
        check_alike(earlier | unaffected, ())
        with pytest.raises(UserError, match=REFUSAL):
            check_alike(unaffected | earlier | after, ())
    assert load_model(*unaffected)


def test_a_layer_from_a_library_is_checked_by_the_trained_networks_outputs(packed, tmp_path):
    training = {"epochs": 1, "precision": "float32"}
    settings = study("paper", models={"Mine": ["torch.nn:BatchNorm2d"]}, network={"width": 0.05}, training=training)
    train(run := Run("Mine", recipe(settings, "Mine", "cifar100"), 0, tmp_path), packed, **OPTIONS)
    assert load_model(run.folder)
    rewrite_record(run.folder, probe=[1.01 * each for each in read_record(run.folder).probe])
    with pytest.raises(UserError, match="no longer computes what it did in training"):
        load_model(run.folder)


@pytest.fixture
def plan_after_an_edit(tmp_path, monkeypatch):
    """Of one run, from before there were probes."""
    monkeypatch.chdir(tmp_path)
    edit_the_gradient(monkeypatch)
    monkeypatch.setattr(layer_check, "built_in_layers_hash", lambda: "edited")
    run = SimpleNamespace(folder=shutil.copytree(OLD_RUN, tmp_path / "seed0"))
    return SimpleNamespace(runs={"run": run}, study=study())


def test_without_weights_a_study_is_redrawn_but_trains_no_new_seed(plan_after_an_edit, tmp_path):
    with pytest.raises(UserError, match=REFUSAL):
        list(layer_check.check_layers_at_start(plan_after_an_edit))
    (tmp_path / "seed0/model.safetensors").unlink()
    assert "cannot take effect" in next(layer_check.check_layers_at_start(plan_after_an_edit))
    with pytest.raises(UserError, match=REFUSAL):
        layer_check.check_layers(plan_after_an_edit)
    rewrite_record(tmp_path / "seed0", status="diverged")  # the edit may be meant to cure that
    with pytest.raises(UserError, match=REFUSAL):
        list(layer_check.check_layers_at_start(plan_after_an_edit))


def test_a_run_that_saved_nothing_does_not_stand_in_the_way_of_an_edit(plan_after_an_edit, tmp_path):
    (tmp_path / "seed0/run.json").rename(tmp_path / "seed0/started.json")
    assert list(layer_check.check_layers_at_start(plan_after_an_edit)) == []
    (tmp_path / "seed0/resume.safetensors").touch()
    with pytest.raises(UserError, match=REFUSAL):
        layer_check.check_layers(plan_after_an_edit)
