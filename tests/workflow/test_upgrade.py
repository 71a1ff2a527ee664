"""A folder whose rules are from another release stops, and the step that it names loses nothing."""

import re
import shlex
import shutil

import pytest
from helpers import ROOT

from divnorm import __version__
from divnorm.cli.init import lay_out

# How each earlier kind of folder begins.
OTHER_RELEASES = {
    "another version": ("Snakefile", f'release="{__version__}"', 'release="0.1.9"'),
    "no version": ("Snakefile", f', release="{__version__}"', ""),
}


@pytest.mark.parametrize("edit", OTHER_RELEASES.values(), ids=OTHER_RELEASES)
def test_other_rules_stop_with_one_sentence(edit, empty):
    empty.edit(*edit)
    (line,) = [line for line in empty.snakemake("table2", fails=True).text.splitlines() if "profile" not in line]
    assert "divnorm init --upgrade" in line


def test_the_upgrade_keeps_the_users_files_and_trains_nothing(finished):
    finished.code = ROOT / "src"  # whose template is not this folder
    shutil.rmtree(finished / "slurm")  # copying made a folder of the link
    finished.edit(*OTHER_RELEASES["no version"])
    finished.write("config/local.yaml", threads=1)
    (finished / "mine.py").write_text("# mine\n")
    own = ("Snakefile", "config/local.yaml", "mine.py", "tiny.yaml")
    texts, runs = {name: (finished / name).read_text() for name in own}, finished.run_files()
    assert "--upgrade" in finished.divnorm("init", fails=True).text

    step = re.search("`divnorm (.*?)`", finished.snakemake("table2", fails=True).text)[1]
    said = finished.divnorm(*shlex.split(step)).text
    (copy,) = finished.folder.glob("before-upgrade-*/**/*")
    assert copy.read_text() == texts.pop("Snakefile") and str(copy.relative_to(finished.folder)) in said
    assert texts == {name: (finished / name).read_text() for name in texts}
    assert finished.snakemake("table2", "fig06").jobs == {} and finished.run_files() == runs


def test_the_version_is_shown(empty):
    assert empty.divnorm("--version").stdout == f"divnorm {__version__}\n"


def test_a_link_to_the_profile_that_leads_nowhere_does_not_stop_the_layout(tmp_path):
    (tmp_path / "slurm").symlink_to("on/another/machine")
    lay_out(tmp_path)
    assert (tmp_path / "Snakefile").exists() and str((tmp_path / "slurm").readlink()) == "on/another/machine"
