"""`divnorm prune` deletes only what divnorm wrote and nothing still needs. What cannot be made again takes --force."""

import shutil

import pytest
from filelock import FileLock
from helpers import as_folders, pictures, rewrite_record
from project import TINY
from rich.filesize import decimal
from typer.testing import CliRunner

from divnorm.cli import app
from divnorm.errors import UserError
from divnorm.results.plan import Plan
from divnorm.results.users import note_what_is_used
from divnorm.spec.load import load_study


@pytest.fixture
def prune(finished, monkeypatch):
    """The study less.yaml needs Batch alone."""
    monkeypatch.chdir(finished.folder)
    finished.write("less.yaml", **TINY | {"only_models": ["Batch"]})
    return lambda *arguments: CliRunner().invoke(app, ["prune", *arguments], catch_exceptions=False).output


@pytest.fixture
def spare(finished):
    (folder,) = finished.folder.glob("results/runs/*/DivisiveBatch-*/seed0")
    return folder


@pytest.fixture
def old_packing(finished):
    (packed,) = finished.folder.glob("data/cifar100-*")
    return shutil.copytree(packed, packed.with_name("cifar100-0123456789"))


def forget_the_study(finished):
    shutil.rmtree(finished / "results/tiny")


def test_it_deletes_only_when_told_and_only_what_is_not_needed(finished, prune, spare, old_packing):
    (spare / "resume.damaged").write_text("Training set this save aside.")
    before = finished.run_files()
    size = sum(path.stat().st_size for folder in (spare, old_packing) for path in folder.rglob("*") if path.is_file())
    assert "DivisiveBatch" not in prune()
    listed = prune("less.yaml")
    assert spare.parent.name in listed and "/Batch-" not in listed and f"would free {decimal(size)}." in listed
    for arguments, message in ((["--delete"], "Name the studies"), (["less.yaml", "--delete"], "tiny has used it")):
        with pytest.raises(UserError, match=message):
            prune(*arguments)
    with FileLock(spare / ".lock"):
        assert "a job is writing it" in prune("less.yaml", "--delete", "--force")
    assert finished.run_files() == before and not old_packing.exists()
    forget_the_study(finished)
    prune("less.yaml", "--delete")
    assert finished.run_files() == {path: facts for path, facts in before.items() if "Divisive" not in str(path)}
    assert not spare.parent.exists() and len(list(finished.folder.glob("data/cifar100-*"))) == 1


def test_what_divnorm_did_not_write_survives_even_force(finished, prune, spare, old_packing):
    photos = as_folders(pictures(), finished / "data/flowers-2024-01-05")
    (photos / "manifest.json").write_text('{"photographer": "me"}')
    (spare / "notes.txt").write_text("mine")
    (old_packing / "notes.txt").write_text("mine")
    stranger = spare.parents[1] / "Mine-0123456789/seed0"
    stranger.mkdir(parents=True)
    (stranger / "run.json").write_text("{}")
    before = set(finished.folder.glob("[dr]*/**/*"))
    assert prune("less.yaml", "--delete", "--force").count("holds notes.txt, which divnorm did not write") == 2
    assert set(finished.folder.glob("[dr]*/**/*")) == before


@pytest.mark.parametrize("levels_up", range(4))
def test_no_link_is_followed(levels_up, finished, prune, spare, tmp_path):
    linked = [spare, *spare.parents][levels_up]
    linked.symlink_to(shutil.move(linked, tmp_path / "a colleague's"))
    prune("less.yaml", "--delete", "--force")
    assert (spare / "model.safetensors").exists()


def test_the_weights_of_a_needed_run_stay_under_any_name(finished, prune):
    forget_the_study(finished)
    (run,) = finished.folder.glob("results/runs/*/Batch-*")
    copy = shutil.copytree(run, run.with_name(run.name.replace("Batch", "Renamed")))
    (run / "seed0/model.safetensors").unlink()
    prune("less.yaml", "--delete")
    assert (copy / "seed0/model.safetensors").exists()


def test_a_start_with_an_override_does_not_unprotect_a_studys_runs(finished, prune, spare):
    finished.snakemake("table2", "--config", "only_models=Batch")
    assert "DivisiveBatch" not in (finished / "results/tiny/runs.csv").read_text()
    with pytest.raises(UserError, match="tiny has used it"):
        prune("less.yaml", "--delete")
    assert spare.exists()


def test_a_packed_set_is_kept_for_a_study_of_another_results_folder_and_when_its_source_is_gone(finished, prune):
    shutil.rmtree(finished / "results")
    shutil.rmtree(next(finished.folder.glob("data/.*.users")))  # of the folder that this one is a copy of
    finished.write("generated.yaml", extends="demo")
    note_what_is_used(Plan(load_study(finished / "config", [finished / "tiny.yaml"], {"results_dir": "elsewhere"})))
    with pytest.raises(UserError, match="elsewhere/tiny has used it"):
        prune("generated.yaml", "--delete")
    shutil.rmtree(finished / "elsewhere")
    (manifest,) = finished.folder.glob("data/*/manifest.json")
    finished.edit(manifest, "my images", "lost images")
    with pytest.raises(UserError, match="its source is gone"):
        prune("generated.yaml", "--delete")
    prune("generated.yaml", "--delete", "--force")
    assert not manifest.exists()


def test_a_run_of_another_layer_takes_force(finished, prune, spare):
    forget_the_study(finished)
    rewrite_record(spare, layer_probe={"divisive": [0.0] * 6})
    with pytest.raises(UserError, match="the code of its layers has changed"):
        prune("less.yaml", "--delete")


def test_a_run_whose_images_are_gone_takes_force(finished, prune):
    forget_the_study(finished)
    shutil.rmtree(finished / "data")
    shutil.rmtree(finished / "my images")
    with pytest.raises(UserError, match="its images are not here"):
        prune("less.yaml", "--delete")
