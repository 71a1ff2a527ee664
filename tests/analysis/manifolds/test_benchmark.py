import numpy as np
import pytest

from divnorm.analysis.manifolds.capacity import manifold_capacity
from divnorm.bench import manifolds as benchmark

SMALL = ["--shape", "4", "5", "20", "--repeats", "1"]


def test_measures_the_file_it_is_given(clouds, tmp_path, capsys):
    np.save(tmp_path / "layer.npy", clouds)
    benchmark.main([*SMALL, "--activations", str(tmp_path / "layer.npy")])
    normal, real = capsys.readouterr().out.split("layer.npy, 8 x 6 x 40")
    assert "10 x features" in normal
    assert f"capacity {manifold_capacity(clouds).capacity:.4f}" in real


def test_stops_if_the_solvers_disagree(monkeypatch):
    monkeypatch.setattr(benchmark, "solve_one_by_one", lambda s, t: np.maximum(t @ s.T, 0))
    with pytest.raises(SystemExit, match="solvers differ"):
        benchmark.main(SMALL)


@pytest.mark.parametrize(("name", "message"), [("flat.npy", "shape (P, M, N)"), ("absent.npy", "cannot read")])
def test_refuses_a_bad_file(tmp_path, capsys, name, message):
    np.save(tmp_path / "flat.npy", np.ones((3, 4)))
    with pytest.raises(SystemExit):
        benchmark.main([*SMALL, "--activations", str(tmp_path / name)])
    assert message in capsys.readouterr().err
