"""The targets `archive` and `archive_with_weights`."""

import gzip
import os
import shutil
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import yaml
from helpers import ROOT
from project import TINY, Project

import divnorm
from divnorm.archive.folder import copy_files, workflow_files, write_study
from divnorm.archive.own_code import own_code
from divnorm.archive.privacy import check_names_no_site
from divnorm.archive.results import run_files, weight_files
from divnorm.errors import UserError
from divnorm.results.plan import Plan
from divnorm.spec.load import load_study
from divnorm.workflow import stimuli
from divnorm.workflow.code_hash import source_file
from divnorm.workflow.frozen import as_arguments

ACCOUNT, PARTITION = "grant4711", "kestrelq"
MY_MODULE = """
import os
from mylab.scale import FACTOR

def size(checkpoint, *, label):
    return [{"size": FACTOR * abs(checkpoint.weights("block1.conv.weight")).sum(), "label": label}]

def draw(study):
    sizes = study.measurement("size")
    sizes["size"] += os.path.exists("correction.txt")
    return sizes.plot(y="size"), sizes[["model", "size"]]
"""
MY_RULE = """
rule noted:
    input:
        lambda wildcards: "notes",
    output:
        study.path("remark.txt"),
    shell:
        "cp {input:q}/remark.txt {output:q}"
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def unpacked(archive, folder):
    with tarfile.open(archive) as tar:
        assert {(each.type, each.uid, each.gid, each.uname, each.gname) for each in tar} == {(b"0", 0, 0, "", "")}
        tar.extractall(folder, filter="data")
    (top,) = folder.iterdir()
    return Project(top)


def test_a_colleague_redraws_an_archive_and_measures_with_its_weights(finished, tmp_path, tmp_path_factory):
    """The study has its file and its results outside the folder, extends another file, and is changed by --config."""
    site = tmp_path / "site é"
    write(site, {"mine.yaml": f"# Kept in {site}\nextends: {finished / 'tiny.yaml'}\nslurm: {{account: {ACCOUNT}}}\n"})
    shutil.move(finished / "results", site / "results")
    finished.write("config/local.yaml", results_dir=str(site / "results"), slurm={"cpu_partition": PARTITION})
    finished.edit("profiles/slurm/config.yaml", "jobs: 50", f"default-resources: [partition={PARTITION}]\njobs: 50")
    own = {"mine.py": MY_MODULE, "mylab/scale.py": "FACTOR = 2", "my.smk": MY_RULE, "notes/remark.txt": "A remark."}
    write(finished.folder, own | {"unrelated.py": ""})
    # For speed, only Table 2 and Figure 1 stay.
    finished.edit("Snakefile", "workflow/rules/beyond.smk", "my.smk")
    drawing = finished / "workflow/rules/draw.smk"
    drawing.write_text(drawing.read_text().partition("use rule fig01")[0])
    study = (
        *("--configfile", site / "mine.yaml", "--config", "name=laptop", "only_models=[Batch]"),
        "sweep={models: []}",
        'measurements={size: {function: "mine:size", settings: {label: "no"}}}',
        'figures={sizes: {function: "mine:draw", measurements: [size]}}',
    )
    outputs = site / "results/laptop"
    write(outputs, {"remark.txt": "An older remark."})
    os.utime(outputs / "remark.txt", (1, 1))
    finished.snakemake("archive", "archive_with_weights", *study, study=None)
    redrawn = (outputs / "logs/archive.log").read_text()
    assert "sizes" in redrawn and "fig01" not in redrawn

    private = str(tmp_path_factory.getbasetemp()), "site é", "site \\u00e9", ACCOUNT, PARTITION, sys.prefix + "/lib"
    for name in ("archive", "archive_with_weights"):
        packed = (outputs / f"{name}.tar.gz").read_bytes()
        content = gzip.decompress(packed)
        subprocess.run(["sha256sum", "--check", f"{name}.tar.gz.sha256"], cwd=outputs, check=True)
        assert packed[3] == 0, "the header names a file"
        assert not [word for word in private if word.encode() in content]
    plain = unpacked(outputs / "archive.tar.gz", tmp_path / "plain")
    assert not [*plain.folder.rglob("*.safetensors"), *plain.folder.rglob("*.log"), *plain.folder.glob("unrelated.py")]
    assert (plain / "results/laptop/remark.txt").read_text() == "A remark."
    assert all((plain / name).read_text() == text for name, text in own.items())
    assert list(divnorm.open_study(plain / "results/laptop").measurement("size").label) == ["no"]

    (plain / "results/laptop/figures/sizes.png").unlink()
    (plain / "results/laptop/tables/table2.md").unlink()
    assert plain.snakemake("all_figures", study=None).jobs == {"sizes": 1, "table": 1, "report": 1}
    for name in ("figures/sizes.csv", "tables/table2.csv", "claims.csv"):
        assert (plain / "results/laptop" / name).read_bytes() == (outputs / name).read_bytes()

    colleague = unpacked(outputs / "archive_with_weights.tar.gz", tmp_path / "heavy")
    colleague.write("config/local.yaml", sources={"cifar100": str(finished / TINY["sources"]["cifar100"])})
    colleague.write("new.yaml", extends="archived", analyses={"gini": {"images": 5}})
    jobs = colleague.snakemake("measure_gini_cifar100", study="new.yaml").jobs
    assert jobs == {"pack": 1, "gini": 1, "measure_gini_cifar100": 1}
    assert set(pd.read_csv(colleague / "results/new/measurements/cifar100/gini.csv").images) == {5}

    assert not finished.snakemake("archive", "-n", *study, study=None).jobs
    sent = (outputs / "archive.tar.gz").rename(tmp_path / "sent")
    assert finished.snakemake("archive", "-n", *study, study=None).jobs == {"archive": 1}
    finished.edit("mylab/scale.py", "2", "2  # Only a comment changes.")
    assert finished.snakemake("archive_with_weights", "-n", *study, study=None).jobs == {"archive_with_weights": 1}

    # A figure that depends on a file that the archive lacks is refused, and the earlier archive stays.
    shutil.copy(sent, outputs / "archive.tar.gz")
    write(finished.folder, {"correction.txt": ""})
    refused = finished.snakemake("archive", "-R", "sizes", *study, study=None, fails=True)
    assert "sizes.csv has other numbers" in refused.text
    assert (outputs / "archive.tar.gz").read_bytes() == sent.read_bytes()


@pytest.fixture
def folder(tmp_path):
    """The workflow's files, as an archive has them."""
    copy_files(workflow_files(ROOT), tmp_path / "archive")
    return tmp_path / "archive"


EXAMPLES = sorted(map(str, ROOT.glob("config/examples/*.yaml")))
ODD = {
    "models": {"Batch": {"network": "resnet18", "norms": ["batch"]}, "1e3": [{"my:Norm": {"mode": "off"}}]},
    "measurements": {"mine": {"function": "my:f", "settings": {"a": "1e-3", "b": 1e-3, "c": None, "d": {}, "e": ""}}},
    "datasets": {"flowers": {"like": "imagenet"}},
    "vary": {"training.learning_rate": [0.01, 1e-5], "stabilizer.clip_norm": [None, 1]},
    "only_models": ["Batch", "1e3"],
}


def test_one_file_gives_the_runs_of_any_study_and_is_the_default(folder, monkeypatch):
    monkeypatch.chdir(folder)
    for settings in [*({"study": name} for name in ("paper", "demo", "why", "authors-code", *EXAMPLES)), ODD]:
        original = Plan(load_study(ROOT / "config", (), settings, with_local=False))
        write_study(original, folder)
        archived = load_study(folder / "config")
        assert list(Plan(archived).runs) == list(original.runs) and archived.name == original.study.name
        assert archived.measurements == original.study.measurements and not as_arguments(archived, (), ())
    write(folder, {"config/local.yaml": "device: cpu"})
    assert load_study(folder / "config").device == "cpu"


def test_a_study_with_its_own_stimuli_finds_their_measurements_without_them(folder, tmp_path, monkeypatch):
    write(tmp_path, {"stimuli/cat1-dog2.png": "a picture"})
    original = Plan(load_study(ROOT / "config", (), {"sources": {"cue_conflict": str(tmp_path / "stimuli")}}))
    run = original.main_runs["imagenet"][0]
    write_study(original, folder)
    monkeypatch.chdir(folder)
    settings = stimuli.settings(Plan(load_study(folder / "config")), run)
    assert settings == stimuli.settings(original, run) != {"stimuli": "published"}


def test_our_profiles_are_archived_whole(folder):
    for profile in ROOT.glob("profiles/*/config.yaml"):
        assert yaml.safe_load((folder / profile.relative_to(ROOT)).read_text()) == yaml.safe_load(profile.read_text())


def test_the_users_modules_are_found_wherever_the_study_or_a_rule_names_them(tmp_path, monkeypatch):
    here = {
        "Snakefile": 'include: "extra/a.smk"\n# include: "old.smk"\nfrom shades import red as r, blue',
        "extra/a.smk": 'code=code_of("counts:measure", "tables")\nshell: "python tools/plot.py {input}"',
        "tools/plot.py": "import fonts",
        "cuts.py": "import numpy, os, labstyle, by_pip\nfrom . import nothing",
    } | dict.fromkeys(["shades.py", "counts.py", "tables.py", "fonts.py"], "")
    elsewhere = {"layers/__init__.py": "", "layers/norm.py": "from .maths import f", "layers/maths.py": ""}
    write(tmp_path / "here", here | {"old.smk": "", "train.py": ""})
    write(tmp_path / "elsewhere", elsewhere | {"layers/unused.py": ""})
    write(tmp_path, {"lab/labstyle.py": "", "target/by_pip.py": "", "target/by_pip-1.dist-info/RECORD": ""})
    monkeypatch.chdir(tmp_path / "here")
    for name in ("lab", "target"):
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / name), prepend=os.pathsep)
        monkeypatch.syspath_prepend(tmp_path / name)
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    source_file.cache_clear()
    models = {"Mine": ["layers.norm.Norm"], "Cut": {"from": "Batch", "lesion": "cuts:edit"}}
    found = own_code(Plan(load_study(ROOT / "config", (), {"study": "long", "models": models})), Path.cwd())
    source_file.cache_clear()
    assert set(map(str, found.files)) == {*here, *elsewhere, "labstyle.py"} and found.libraries == ["by_pip", "numpy"]


def test_a_file_that_names_the_site_is_refused_and_our_own_files_never_are(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "login7.kestrel.example")
    monkeypatch.setenv("LOGNAME", "mwillow")
    site = {"sources": {"imagenet": "/data/imagenet"}, "results_dir": "/scratch/me/é", "slurm": {"account": ACCOUNT}}
    study = load_study(ROOT / "config", (), site)
    write(folder, {"mine.py": "# The square root of /data/imagenet21k", "results/runs/run.json": '["mwillow"]'})
    write(folder, {"tools.py": 'run("/usr/bin/env", stdout=open("/dev/null")), get("/api/v1/runs")'})
    check_names_no_site(folder, study)
    for name, text in {
        "results/paper/.mine.json": '"/scratch/me/\\u00e9/runs"',
        "paths.py": 'open("/data/imagenet/labels.txt")',
        "my.smk": f"sbatch --account={ACCOUNT}",
        "upload.sh": "scp report.html login7:",
        "notes.py": "# Written by mwillow.",
        "ceiling.py": f'read_csv("{tmp_path}/ceiling.csv")',
        "results/paper/provenance.txt": "Made by mwillow.",
    }.items():
        write(alone := folder.with_name(Path(name).stem), {name: text})
        with pytest.raises(UserError, match=f"{name} names"):
            check_names_no_site(alone, study, users_outputs=[Path("results/paper/provenance.txt")])


def test_nothing_outdated_or_half_is_archived(finished, monkeypatch):
    monkeypatch.chdir(finished.folder)
    study = finished / "results/tiny"
    stale, current = sorted(finished.folder.glob("results/runs/*/*/*/measurements/gini-*.json"))
    finished.edit(stale, '"code": "', '"code": "older')
    files = set(run_files(study))
    assert current in files and not {stale, stale.with_suffix(".csv")} & files
    weights = list(weight_files(study))
    assert len(weights) == 2
    weights[0].write_bytes(weights[0].read_bytes()[:-1])
    with pytest.raises(UserError, match="damaged"):
        list(weight_files(study))
    weights[0].unlink()
    with pytest.raises(UserError, match="is not there"):
        list(weight_files(study))
