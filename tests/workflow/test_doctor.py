"""Each thing that `divnorm doctor` is to find, planted. tests/slurm runs it through the queue."""

import shutil
import subprocess
import sys
import sysconfig

import pytest
import torch
from helpers import ROOT, as_folders, pictures, study
from rich.console import Console

from divnorm.cli import node_checks
from divnorm.cli.doctor import examine
from divnorm.errors import UserError
from divnorm.hardware import check_build
from divnorm.nn.divisive import DivisiveNorm
from divnorm.results.plan import Plan
from divnorm.workflow import job
from divnorm.workflow.file_locks import check_locks
from divnorm.workflow.slurm_options import sbatch_options


@pytest.fixture
def findings(tmp_path, monkeypatch, capsys):
    def findings(**settings):
        small = {"only_models": ["Batch"], "sweep": {"models": []}, "divisive_path": "banded"}
        passed = examine(Plan(study(**small | settings)), Console(soft_wrap=True, markup=False))
        lines = capsys.readouterr().out.splitlines()
        failed = dict(line.removeprefix("FAILED  ").split(": ", 1) for line in lines if line.startswith("FAILED"))
        assert passed == (not failed)
        return failed, "\n".join(lines)

    monkeypatch.chdir(tmp_path)
    threads = torch.get_num_threads()
    yield findings
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)


def test_a_sound_machine_passes_and_is_left_clean(findings, tmp_path):
    as_folders(pictures(), tmp_path / "mine")
    failed, text = findings(datasets={"cifar100": "cifar100"}, sources={"cifar100": "mine"})
    assert not failed and "32 training images" in text and text.count("images a second") == 2
    assert [*(tmp_path / "results").iterdir(), *(tmp_path / "data").iterdir()] == []


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_each_fault_of_the_site_is_named_with_its_remedy(findings, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").touch()
    real = {"datasets": {"cifar100": "cifar100", "imagenet": "imagenet"}, "sources": {"cifar100": "empty"}}
    failed, _ = findings(**real, device="cuda", results_dir="file/results", node_dir="$NOT_SET")
    remedies = {
        "locks in results_dir": "Set results_dir",
        "node_dir": "change node_dir",
        "source of cifar100": "class folders under train/",
        "source of imagenet": "config/local.yaml",
        "driver and torch": "install a torch build",
    }
    assert all(remedy in failed[name] for name, remedy in remedies.items())


def test_a_wrong_fast_path_and_a_lost_save_are_found(findings, monkeypatch):
    forward = DivisiveNorm.forward
    monkeypatch.setattr(DivisiveNorm, "forward", lambda self, a: forward(self, a) * (1 + (self.path != "plain") / 100))
    monkeypatch.setattr("divnorm.train.member.save_state", lambda *_: None)
    failed, _ = findings(datasets={"imagenet": None})
    assert failed.keys() == {"fast paths", "save and resume"} and "banded differs" in failed["fast paths"]


def test_the_job_before_all_training_stops_at_a_lost_save(findings, monkeypatch, caplog):
    monkeypatch.setattr(job, "frozen_study", lambda: study(only_models=["Batch"], divisive_path="banded"))
    monkeypatch.setattr(job, "log_to", lambda _file: None)
    monkeypatch.setattr("divnorm.train.member.save_state", lambda *_: None)
    with caplog.at_level("INFO", "divnorm"), pytest.raises(UserError, match="read back"):
        job.app(["--log", "none", "check-node"], standalone_mode=False)
    assert sum(message.startswith("ok: ") for message in caplog.messages) == 3


def test_locks_that_hold_on_one_node_only_are_refused(tmp_path):
    mounts = tmp_path / "mounts"
    mounts.write_text(f"disk / ext4 rw 0 0\nserver {tmp_path.resolve()}/scratch lustre rw,localflock 0 0\n")
    assert "works" in check_locks(tmp_path / "home", "results_dir", mounts)
    with pytest.raises(UserError, match="mounted with localflock"):
        check_locks(tmp_path / "scratch/results", "results_dir", mounts)


def test_a_gpu_that_torch_has_no_kernels_for_is_refused():
    built_for = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"]
    for capability in ((7, 5), (8, 9), (12, 1)):
        check_build(capability, built_for)
    with pytest.raises(UserError, match=r"capability 7\.0.*older CUDA"):
        check_build((7, 0), built_for)


@pytest.mark.skipif(not shutil.which("gcc"), reason="no compiler")
def test_a_missing_compiler_or_header_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sysconfig, "get_path", lambda _: tmp_path)
    with pytest.raises(UserError, match="python3-dev"):
        node_checks.compiler_for_triton()
    (tmp_path / "Python.h").touch()
    assert "with Python.h" in node_checks.compiler_for_triton()
    monkeypatch.setenv("CC", "absent")
    with pytest.raises(UserError, match="no C compiler"):
        node_checks.compiler_for_triton()


@pytest.mark.parametrize(
    ("given", "dropped"),
    [({"gres": "gpu:a-b:1"}, "--gpus="), ({"slurm_extra": "-G 2"}, "--gpus="), ({"mem_mb_per_cpu": 9}, "--mem=")],
)
def test_a_sites_own_way_to_ask_replaces_ours(given, dropped):
    usual = {"gpu": 1, "mem_mb": 4000}
    assert dropped in " ".join(sbatch_options(1, usual)) and dropped not in " ".join(sbatch_options(1, usual | given))


def test_make_refuses_an_old_python_and_replaces_a_broken_venv(tmp_path):
    def make(*arguments):
        command = ["make", "-f", ROOT / "Makefile", ".venv/installed", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "envs").mkdir()
    for name in ("pyproject.toml", "envs/lock.txt"):
        (tmp_path / name).touch()
    old = tmp_path / "python3.9"
    old.write_text(f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = 3, 9; $2"\n')
    old.chmod(0o755)
    assert "needs Python 3.11" in make(f"PYTHON={old}").stderr and not (tmp_path / ".venv").exists()

    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/installed").touch()
    (tmp_path / ".venv/bin/python").symlink_to(sys.executable)
    pip = tmp_path / ".venv/bin/pip"
    for home, is_reused in ((tmp_path, True), (ROOT / "tests", False)):  # its own, and that of a copied folder
        pip.write_text(f"#!/bin/sh\necho 'pip 25.0 from {home}/.venv/lib/python3.11/site-packages/pip (python 3.11)'\n")
        pip.chmod(0o755)
        assert ("venv --clear" not in make("-n").stdout) == is_reused
    assert "--constraint envs/lock.txt" in make("-n").stdout and "--constraint" not in make("-n", "LOCK=").stdout
