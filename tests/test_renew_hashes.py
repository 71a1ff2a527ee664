"""tools/renew_hashes.py keeps a stored measurement current only if its numbers stay the same."""

import json
import runpy
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT
from project import Project

TOOL = runpy.run_path(str(ROOT / "tools/renew_hashes.py"))


def test_a_halved_gini_index_is_not_renewed_but_a_harmless_edit_is(tmp_path):
    project = Project.fresh(tmp_path)
    shutil.copytree(ROOT / "tools", project / "tools")
    for command in (["init"], ["add", "."], ["-c", "user.name=Jo", "-c", "user.email=jo@localhost", "commit", "-m."]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True, capture_output=True)
    (file := project / "src/divnorm/results/earlier_hashes.json").write_text("{}")
    project.edit("src/divnorm/analysis/sparsity.py", "    return index", "    return index / 2")
    project.edit("src/divnorm/measure/network.py", "\nBATCH_SIZE =", "\nUNUSED = 1\nBATCH_SIZE =")
    command = [sys.executable, "tools/renew_hashes.py", "gini", "filters"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "gini: NOT renewed: the column gini differs" in done.stdout, done.stderr
    ((module, entry),) = json.loads(file.read_bytes()).items()
    assert module == "divnorm.measure.filters" and len({entry["today"], *entry["earlier"]}) == 2


@pytest.mark.parametrize(
    ("before", "after"),
    [("", ""), ("a\n", "a\n"), ("a\n1\n", "b\n1\n"), ("a\n1\n", "a\n1\n1\n"), ("a\nyn\n", "a\nyy\n")],
)
def test_tables_that_are_empty_or_unlike_prove_nothing(before, after):
    assert TOOL["difference"](before, after)


def test_only_hashes_with_the_measured_numbers_are_listed():
    renewed, entry = TOOL["renewed"], {"today": "b", "earlier": ["a"]}
    assert renewed(entry, "b", "c", same=True) == {"today": "c", "earlier": ["a", "b"]}
    assert renewed(entry, "x", "c", same=True) == {"today": "c", "earlier": ["x"]}
    assert renewed(entry, "b", "c", same=False) == entry
    assert renewed(entry, "a", "b", same=False) == {"today": "b", "earlier": []}
