import re

import pytest
from helpers import ROOT, study

from divnorm.errors import UserError
from divnorm.workflow import code_hash as hashing


@pytest.fixture
def hash_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def hash_of(**files):
        for name, text in files.items():
            path = tmp_path / f"{name.replace('_', '/')}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        for cached in (hashing.code_hash, hashing.source_file, hashing._read):
            cached.cache_clear()
        return hashing.code_hash("lab.main")

    return hash_of


def test_only_what_runs_counts(hash_of):
    original = hash_of(lab_main="def f(x):\n    return x + 1\n")
    assert hash_of(lab_main='"""Words."""\n\ndef f( x ):  # more\n    """Words."""\n    return (x + 1)\n') == original
    assert (
        len({original, *(hash_of(lab_main=f"def f(x):\n    return x + {one}\n") for one in ("1.0", "True", "'1'"))})
        == 4
    )


@pytest.mark.parametrize(
    "statement",
    [
        "import lab.used",
        "from lab import used",
        "from .used import A",
        "from . import used",
        "def f():\n    from lab.used import A",
    ],
)
def test_imports_are_followed(statement, hash_of):
    original = hash_of(lab_main=statement, lab_used="import numpy, lab.main\nA = 1", lab_unused="A = 1")
    assert hash_of(lab_unused="A = 2") == original
    assert hash_of(lab_used="import numpy, lab.main\nA = 2") != original


def test_a_syntax_error_names_its_line(hash_of):
    with pytest.raises(UserError, match=r"main\.py, line 2"):
        hash_of(lab_main="A = 1\ndef")


def test_the_wording_of_an_error_does_not_count_but_its_condition_does(hash_of):
    original = hash_of(lab_main="def f(x: int):\n    if x < 0:\n        raise ValueError(f'{x} is negative')\n")
    assert hash_of(lab_main="def f(x: float):\n    if x < 0:\n        raise ValueError('Too small.')\n") == original
    assert hash_of(lab_main="def f(x: int):\n    if x < 1:\n        raise ValueError('Too small.')\n") != original


def modules_named_in(rules):
    return set(re.findall(r'code_of\("([\w.]+):', (ROOT / f"workflow/rules/{rules}.smk").read_text()))


def test_measurements_and_figures_do_not_depend_on_each_other():
    measurements, figures = modules_named_in("measure"), modules_named_in("draw")
    assert measurements and figures and hashing.closure(*measurements).isdisjoint(figures)
    assert not any(module.startswith("divnorm.measure") for module in hashing.closure(*figures))
    assert [module for module in measurements if "divnorm.analysis.sparsity" in hashing.closure(module)] == [
        "divnorm.measure.gini"
    ]


def test_no_other_function_gets_the_name_of_a_built_in_measurement():
    rules = (ROOT / "workflow/rules/measure.smk").read_text()
    in_rules = dict(re.findall(r'study.measurement\(\s*"(\w+)".*?code_of\("(.*?)"', rules, re.DOTALL))
    assert in_rules == hashing.BUILT_IN_FUNCTIONS
    assert hashing.Measurement.of(study(), "hoyer", "mine:hoyer 0", {}).code.function == "mine:hoyer"
    with pytest.raises(UserError, match="give your function a name of its own"):
        hashing.Measurement.of(study(), "gini", "mine:hoyer 0", {})


def test_no_measurement_depends_on_training():
    packages = {module.split(".")[1] for module in hashing.closure(*modules_named_in("measure"))}
    assert packages == {"measure", "analysis", "tracing", "data", "results"}
    assert "divnorm.data.loader" not in hashing.closure(*modules_named_in("measure"))


def test_a_users_import_counts_since_it_may_bring_another_function(hash_of):
    assert hash_of(lab_main="from math import sin as f") != hash_of(lab_main="from math import cos as f")


def test_only_a_users_own_normalizations_are_hashed(hash_of):
    assert hashing.own_code_hash(("batch", "torch.nn:PReLU")) is None
    assert hash_of(lab_main="Norm = 1") == hashing.own_code_hash(("batch", "torch.nn:PReLU", "lab.main:Norm"))
