import numpy as np
import pytest
from scipy.optimize import approx_fprime

from divnorm.analysis.manifolds import low_rank
from divnorm.analysis.manifolds.errors import NotMeasurableError
from divnorm.analysis.manifolds.low_rank import lowest_rank, mean_absolute_cosine, objective, shared_subspace, without


def centres_of(data):
    return data.mean(axis=1) - data.mean(axis=(0, 1))


@pytest.mark.parametrize("name", ["uncorrelated", "low_rank", "relu"])
def test_matches_the_original_program_at_its_own_subspace(ensembles, name):
    centres, basis = centres_of(ensembles[f"{name}_data"]), ensembles[f"{name}_run0_basis"]
    residuals = without(centres, basis)
    assert objective(centres, basis)[0] == pytest.approx(ensembles[f"{name}_run0_objective"], rel=1e-6)
    assert np.linalg.norm(residuals, axis=1) == pytest.approx(ensembles[f"{name}_run0_centre_norms"], rel=1e-6)
    assert mean_absolute_cosine(residuals) == pytest.approx(ensembles[f"{name}_residual_runs"][0], rel=1e-6)


def test_gradient(rng):
    centres, directions = rng.standard_normal((9, 6)), rng.standard_normal((6, 2))
    numerical = approx_fprime(directions.ravel(), lambda flat: objective(centres, flat.reshape(6, 2))[0])
    assert objective(centres, directions)[1].ravel() == pytest.approx(numerical, abs=1e-5)


def test_returns_a_minimum_and_describes_it(ensembles):
    centres = centres_of(ensembles["low_rank_data"])
    shared = shared_subspace(centres, rank=3, seed=0)
    residuals = without(centres, shared.basis)
    shares = np.linalg.norm(residuals, axis=1) / np.linalg.norm(centres, axis=1)
    np.testing.assert_allclose(shared.basis.T @ shared.basis, np.eye(3), atol=1e-12)
    assert np.linalg.norm(objective(centres, shared.basis)[1]) < 1e-3
    assert shared.stability == pytest.approx(shares.min())
    assert shared.residual_correlation == pytest.approx(mean_absolute_cosine(residuals))


def test_a_very_strong_shared_part_is_not_mistaken_for_a_collapse(rng):
    planted = np.linalg.qr(rng.standard_normal((300, 2))).Q
    centres = rng.standard_normal((20, 300)) + 200 * rng.standard_normal((20, 2)) @ planted.T
    shared = shared_subspace(centres - centres.mean(axis=0), rank=None, seed=0)
    assert shared.basis.shape[1] == 2
    assert shared.stability < 0.1
    assert np.linalg.norm(without(planted.T, shared.basis)) < 0.1


def test_a_centre_that_is_swallowed_is_rejected(clouds, monkeypatch):
    # An optimiser that always ends a hair away from the first centre, and is content there.
    monkeypatch.setattr(low_rank, "_improve", lambda z, *_: np.linalg.qr(z[:1].T + 0.01 * z[1:2].T).Q)
    monkeypatch.setattr(low_rank, "objective", lambda _, directions: (1.0, np.zeros_like(directions)))
    searched = shared_subspace(centres_of(clouds), rank=None, seed=0)
    assert (searched.basis.shape[1], searched.stability, searched.search_cut_short) == (0, 1, True)
    with pytest.raises(NotMeasurableError, match="use a lower rank"):
        shared_subspace(centres_of(clouds), rank=1, seed=0)


@pytest.mark.parametrize(
    ("count", "kept", "collapsed"),
    [
        (20, 0.04, True),
        (20, 0.06, False),
        (50, 0.015, True),
        (50, 0.03, False),
        (200, 0.008, True),
        (200, 0.015, False),
    ],
)
def test_a_centre_has_collapsed_when_its_radius_would_outweigh_the_others(count, kept, collapsed):
    span = low_rank._Span(np.eye(count) - 1 / count)  # equally long, and nearly orthogonal
    first, second = np.linalg.qr(span.centres[:2].T).Q.T
    direction = np.sqrt(1 - kept**2) * first + kept * second
    assert (span.clearance(direction[:, None]) < 1) == collapsed


@pytest.mark.parametrize(
    ("rejected", "rank", "cut_short"), [([], 3, False), ([1, 2], 3, False), ([4], 3, True), (range(3, 20), 2, True)]
)
def test_the_search_goes_on_past_a_rank_without_a_stable_solution(rng, monkeypatch, rejected, rank, cut_short):
    planted = np.linalg.qr(rng.standard_normal((300, 3))).Q
    centres = rng.standard_normal((20, 300)) + 30 * rng.standard_normal((20, 3)) @ planted.T
    real = low_rank._stable_minimum
    monkeypatch.setattr(
        low_rank, "_stable_minimum", lambda span, k, seed: None if k in rejected else real(span, k, seed)
    )
    shared = shared_subspace(centres - centres.mean(axis=0), rank=None, seed=0)
    assert (shared.basis.shape[1], shared.search_cut_short) == (rank, cut_short)


def test_a_search_that_has_not_converged_is_rejected(clouds, monkeypatch):
    monkeypatch.setattr(low_rank, "ROUNDS", 1)
    monkeypatch.setattr(low_rank, "ITERATIONS_PER_ROUND", 1)
    with pytest.raises(NotMeasurableError, match="failed to converge"):
        shared_subspace(centres_of(clouds), rank=2, seed=0)


def test_many_centres_get_their_planted_rank_from_few_descents(rng, capsys):
    planted = np.linalg.qr(rng.standard_normal((2000, 5))).Q
    centres = rng.standard_normal((110, 2000)) + 100 * rng.standard_normal((110, 5)) @ planted.T
    shared = shared_subspace(centres - centres.mean(axis=0), rank=None, seed=0)
    progress = capsys.readouterr().err
    assert (shared.basis.shape[1], shared.search_cut_short) == (5, False)
    assert np.linalg.norm(without(planted.T, shared.basis), axis=1).max() < 0.1
    assert progress.count("fitting") == 1 and 5 < progress.count("leaves a correlation") < 15


def test_skipping_ranks_finds_as_low_a_correlation_as_trying_each(ensembles, monkeypatch):
    centres = centres_of(ensembles["relu_data"])
    each = shared_subspace(centres, rank=None, seed=0)
    monkeypatch.setattr(low_rank, "EVERY_RANK_UP_TO", 0)
    some = shared_subspace(centres, rank=None, seed=0)
    assert some.residual_correlation == pytest.approx(each.residual_correlation, rel=0.02)
    np.testing.assert_array_equal(shared_subspace(centres, rank=some.basis.shape[1], seed=0).basis, some.basis)


@pytest.mark.parametrize("lowest", [1, 2, 7, 100, 333, 999, 1000])
def test_the_number_of_ranks_tried_is_logarithmic(lowest):
    tried = []
    found = lowest_rank(lambda rank: tried.append(rank) or abs(rank - lowest), 1000)
    assert found == pytest.approx(lowest, rel=0.05) and len(tried) == len(set(tried)) <= 22
