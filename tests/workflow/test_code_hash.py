import pytest

from divnorm.errors import UserError
from divnorm.figures.catalog import CATALOG
from divnorm.measure.catalog import MEASUREMENTS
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


def closure(module):
    seen, waiting = set(), [module]
    while waiting:
        seen.add(module := waiting.pop())
        waiting += set(hashing._read(module)[1]) - seen
    return seen


def test_measurements_and_figures_do_not_depend_on_each_other():
    measurements = {kind.function.partition(":")[0] for kind in MEASUREMENTS.values()}
    figures = {entry.function.partition(":")[0] for entry in CATALOG.values()}
    wiring = {"divnorm.figures.catalog", "divnorm.measure.catalog", "divnorm.spec.study"}
    for module in measurements | figures:
        assert closure(module) & (measurements | figures | wiring) == {module}
    assert [module for module in measurements if "divnorm.analysis.sparsity" in closure(module)] == [
        "divnorm.measure.gini"
    ]


def test_only_a_users_own_normalizations_are_hashed(hash_of):
    assert hashing.own_code_hash(("batch", "torch.nn:PReLU")) is None
    assert hash_of(lab_main="Norm = 1") == hashing.own_code_hash(("batch", "torch.nn:PReLU", "lab.main:Norm"))
