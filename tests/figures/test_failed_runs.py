"""Comparisons count a run that failed to learn, and mark it. The paper's tables leave it out."""

import pandas as pd
import pytest
from helpers import rewrite_record
from scipy.stats import ttest_rel

from divnorm.errors import UserError
from divnorm.measure.execute import measure
from divnorm.results.measurement import why_due, write_measurement
from divnorm.results.output import Reason

pytestmark = pytest.mark.xdist_group("bench")


@pytest.fixture(scope="module")
def bench(bench_with):
    """Seed 8 of DivisiveBatch counts as failed. No other test uses these seeds."""
    bench = bench_with(seeds=[7, 8], only_models=["Batch", "DivisiveBatch"])
    for run in bench.plan.main_runs["shapes32"]:
        bench.checkpoint(run)
        has_failed = (run.model, run.seed) == ("DivisiveBatch", 8)
        rewrite_record(run.folder, status="failed_to_learn" if has_failed else "learned")
    return bench


def of_both(bench, value):
    return [[value(run) for run in bench.runs(model)] for model in ("DivisiveBatch", "Batch")]


@pytest.mark.parametrize("score", ["", "_augmented"])
def test_the_comparison_counts_it(score, bench):
    stem = bench.make("comparison")
    row = pd.read_csv(stem.with_suffix(".csv")).iloc[0]
    both = of_both(bench, lambda run: getattr(bench.checkpoint(run).record, f"validation_accuracy{score}"))
    assert (row[f"low{score}"], row[f"high{score}"]) == pytest.approx(tuple(ttest_rel(*both).confidence_interval()))
    assert (row.n, row.left_out, row.failed, row.baseline_failed) == (2, 0, 1, 0)
    text = stem.with_suffix(".md").read_text()
    assert f"{row.accuracy:.2f}\\*" in text and "includes seed 8, where DivisiveBatch failed to learn" in text
    assert "has 1 of 2 runs" not in text


def test_the_comparison_of_a_measurement_counts_it(bench):
    row = pd.read_csv(bench.make("compare_accuracy_cifar100").with_suffix(".csv")).iloc[0]
    both = of_both(bench, lambda run: bench.checkpoint(run).record.validation_accuracy)
    assert (row.low, row.high) == pytest.approx(tuple(ttest_rel(*both).confidence_interval()))
    assert (row.n, row.runs_failed) == (2, 1)


def test_the_papers_table_leaves_it_out(bench):
    table = pd.read_csv(bench.make("table2").with_suffix(".csv"), index_col="model")
    assert table.validation.DivisiveBatch == bench.checkpoint(bench.runs("DivisiveBatch")[0]).record.validation_accuracy


def divide_by_zero(checkpoint):
    return [{"value": 1 / 0}]


def refuse(checkpoint):
    raise UserError("The images are damaged.")


def test_a_dead_network_stops_no_workflow_and_an_unmeasured_one_is_measured(bench, tmp_path):
    learned, failed = map(bench.checkpoint, bench.runs("DivisiveBatch"))
    with pytest.raises(ZeroDivisionError):
        measure(f"{__name__}:divide_by_zero", learned, {})
    with pytest.raises(UserError):
        measure(f"{__name__}:refuse", failed, {})
    file = failed.folder / "measurements/mine-0.csv"
    for text, reason in (("", Reason.CODE), (measure(f"{__name__}:divide_by_zero", failed, {}), None)):
        write_measurement(file, text, failed.record, "mine", "hash", {})
        assert why_due(file, failed.record, "mine", "hash") == reason
