"""Rules about the package as a whole."""

import ast
import re
import runpy
import subprocess
import sys

import pytest
from helpers import ROOT

from divnorm import __version__

SOURCE = ROOT / "src/divnorm"


def modules_in(*packages):
    files = [path for package in packages for path in (SOURCE / package).rglob("[!_]*.py")]
    return [".".join(path.relative_to(SOURCE.parent).with_suffix("").parts) for path in files]


# Each imports only from the lines above its own. docs/architecture.md has the same list.
LAYERS = [
    {"nn", "tracing"},
    {"analysis"},
    {"errors"},
    {"files", "locks"},
    {"gpu_locks"},
    {"hardware"},
    {"spec"},
    {"results"},
    {"data", "networks"},
    {"train", "measure", "models"},
    {"figures", "claims"},
    {"report"},
    {"bench", "studies"},
    {"workflow"},
    {"archive"},
    {"cli"},
]


@pytest.mark.parametrize("package", sorted(path.stem for path in SOURCE.glob("[!_]*") if path.suffix in ("", ".py")))
def test_imports_go_one_way(package):
    files = [*SOURCE.glob(f"{package}.py"), *(SOURCE / package).rglob("*.py")]
    nodes = [node for path in files for node in ast.walk(ast.parse(path.read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    (line,) = [number for number, layer in enumerate(LAYERS) if package in layer]
    allowed = {package}.union(*LAYERS[:line])
    if package in ("figures", "claims", "report"):  # what shows reaches what computes only through results/
        allowed -= {"data", "networks", "hardware", "train", "measure", "models"}
    assert {name.split(".")[1] for name in imported if name.startswith("divnorm.")} <= allowed


@pytest.mark.parametrize(
    ("modules", "heavy"),
    [
        (
            ["divnorm", *(set(modules_in("workflow", "spec")) - {"divnorm.workflow.draw", "divnorm.workflow.node"})],
            ["torch", "pandas", "matplotlib"],
        ),
        (modules_in("results", "figures", "claims", "report"), ["torch"]),
        (["divnorm.studies"], ["torch", "snakemake"]),
        (["divnorm.measure.execute", "divnorm.measure.correlation", "divnorm.measure.radial_power"], ["torch"]),
    ],
)
def test_light_parts_stay_light(modules, heavy):
    code = f"import sys, {', '.join(modules)}; print(*set({heavy}) & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split() == []


def test_snakemakes_private_parts_are_used_in_one_module():
    documented = "from snakemake.io import ancient"
    for path in {*SOURCE.rglob("*.py"), *(ROOT / "workflow").rglob("*.smk")} - {SOURCE / "workflow/internals.py"}:
        text = path.read_text().replace(documented, "")
        assert not re.search(
            r"^\s*(from|import) snakemake|workflow\.(dag|persistence|(config|dag|resource)_settings)\b", text, re.M
        ), path


def test_rules_use_few_names_of_study_and_all_are_documented():
    rules = "".join(path.read_text() for path in (ROOT / "Snakefile", *ROOT.glob("workflow/rules/*.smk")))
    calls = re.findall(r"^\| (`study\..*?) \|", (ROOT / "docs/architecture.md").read_text(), re.M)
    used, documented = (set(re.findall(r"\bstudy\.(\w+)", text)) for text in (rules, " ".join(calls)))
    assert used == documented and len(used) <= 27


def test_the_release_is_the_same_everywhere():
    assert f'release="{__version__}"' in (ROOT / "Snakefile").read_text()
    assert re.search("^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == __version__


def test_the_settings_reference_is_current():
    generated_files = runpy.run_path(str(ROOT / "tools/settings_reference.py"))["generated_files"]
    for name, text in generated_files().items():
        assert (ROOT / "config" / name).read_text() == text, "run `make reference`"
