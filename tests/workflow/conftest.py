import shutil

import pytest
from helpers import as_pickles, pictures
from project import TINY, Project


@pytest.fixture
def empty(tmp_path):
    """With a tiny study and its source images, in a folder whose name needs quoting."""
    return _with_study(tmp_path / "Jo's projet é")


@pytest.fixture(scope="session")
def _finished(tmp_path_factory):
    project = _with_study(tmp_path_factory.mktemp("finished") / "project")
    outcome = project.snakemake("table2", "fig01", "fig06", "fig28_cifar100")
    assert outcome.jobs == {"pack": 1, "train": 2, "gini": 2, "correlation": 2, "table": 1, "figure": 3}
    return project


@pytest.fixture
def finished(_finished, tmp_path):
    """Moved elsewhere, after table2, fig01, fig06 and fig28_cifar100 were made."""
    return Project(shutil.copytree(_finished.folder, tmp_path / "project"))


def _with_study(folder):
    folder.mkdir()
    project = Project.fresh(folder)
    as_pickles(pictures(per_class=16), project / "my images")
    project.write("tiny.yaml", **TINY)
    return project
