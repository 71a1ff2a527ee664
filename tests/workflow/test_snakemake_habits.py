"""What people who know Snakemake expect of a workflow."""

import re
import shutil
import subprocess
import zipfile
from xml.etree import ElementTree

import pandas as pd
import pytest
from helpers import ROOT
from project import TINY, Project

from divnorm import load_model

DOCS = (ROOT / "docs/extending.md").read_text()


def edges(graph):
    names = dict(re.findall(r'(\d+)\[label = "(\w+)', graph))
    return sorted((names[a], names[b]) for a, b in re.findall(r"(\d+) -> (\d+)", graph))


def append(path, text):
    path.write_text(f"{path.read_text()}\n\n{text}")


def example(start):
    """The block of docs/extending.md that starts so."""
    (block,) = re.findall(rf"```\w+\n({re.escape(start)}.*?)```", DOCS, re.DOTALL)
    return block


def test_the_graph_is_the_same_before_and_after_the_work(finished):
    done = edges(finished.snakemake("fig06", "table2", "--dag").stdout)
    assert set(done) == {("pack", "train"), ("pack", "gini"), ("train", "gini"), ("gini", "fig06"), ("train", "table2")}
    shutil.rmtree(finished / "my images")
    for folder in ("data", ".snakemake", "results"):
        shutil.rmtree(finished / folder)
        assert set(edges(finished.snakemake("fig06", "table2", "--dag").stdout)) == set(done)
    assert edges(finished.snakemake("fig06", "table2", "--dag").stdout) == done


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_each_figure_is_a_rule_in_graphs_that_go_through_dot(empty):
    def texts(*arguments):
        graph = empty.snakemake(*arguments, "--config", "study=demo", study=None).stdout
        svg = subprocess.run(["dot", "-Tsvg"], input=graph, text=True, capture_output=True, check=True).stdout
        return {node.text.strip() for node in ElementTree.fromstring(svg).iterfind(".//{*}text")}

    assert {"pack", "train", "gini", *(f"fig{n:02d}" for n in range(1, 32))} <= texts("all_figures", "--rulegraph")
    assert "results/demo/figures/fig06.png" in texts("fig06", "--filegraph")


def test_editing_our_rules_changes_what_happens(finished):
    figure = finished / "results/tiny/figures/fig06.csv"
    original = pd.read_csv(figure)
    selection = 'sparsity_measure, "cifar100", '
    finished.edit("workflow/rules/draw.smk", f"{selection}all_but_lrn", f'{selection}exactly(("batch",))')
    finished.edit("workflow/rules/measure.smk", 'study.analysis("gini")', '{"signed": "shift", "images": 8}')
    assert finished.snakemake("fig06", "table2").jobs == {"gini": 1, "figure": 1}
    edited = pd.read_csv(figure)
    assert set(edited.model) == {"Batch"} and edited["mean"][0] != original["mean"][0]


def test_the_documented_rule_gets_weights_and_measurements_and_runs_again_when_edited(finished):
    rule = example("rule first_filters").replace("results/laptop", "results/tiny").replace("seed2", "seed1")
    append(finished / "Snakefile", rule)
    command = "first_filters", "--config", "seeds=2", "only_models=DivisiveBatch"
    jobs = finished.snakemake(*command).jobs
    assert jobs == {"train": 1, "weights": 1, "gini": 1, "measure_gini_cifar100": 1, "first_filters": 1}
    (run,) = finished.folder.glob("results/runs/*/DivisiveBatch-*/seed1")
    assert str(tuple(load_model(run).block1.conv.weight.shape)) in (finished / "first_filters.txt").read_text()
    finished.edit("Snakefile", "block1", "block2")
    assert finished.snakemake(*command, "-n").jobs == {"first_filters": 1}
    assert "no seed 1 of DivisiveBatch" in finished.snakemake("first_filters", fails=True).text


def test_the_documented_measurement_and_figure_join_the_study(finished):
    (finished / "norms.py").write_text(example("# norms.py"))
    (finished / "norms_figure.py").write_text(example("# norms_figure.py"))
    append(finished / "workflow/rules/measure.smk", example("use rule filters as norms"))
    append(finished / "workflow/rules/draw.smk", example("use rule fig01 as fig_norms"))
    assert finished.snakemake("fig_norms").jobs == {"norms": 2, "fig_norms": 1}
    (row,) = (
        pd.read_csv(finished / "results/tiny/figures/fig_norms.csv")
        .query("model == 'Batch' and block == 2")
        .itertuples()
    )
    model = load_model(next(finished.folder.glob("results/runs/*/Batch-*/seed0")))
    assert row.norm == pytest.approx(model.block2.conv.weight.norm().item())
    finished.edit("norms.py", "range(1, 6)", "range(1, 5)")
    jobs = finished.snakemake("all_figures", "-n").jobs
    assert {"norms": 2, "fig_norms": 1, "report": 1}.items() <= jobs.items()


def test_a_dry_run_changes_nothing(finished, empty):
    def files():
        return {path: path.stat().st_mtime_ns for path in finished.folder.glob("[dr]*/**/*")}

    before = files()
    assert finished.snakemake("fig06", "-n", "-f").jobs == {"figure": 1}
    assert finished.snakemake("table2", "-n", "--config", "seeds=3").jobs == {"train": 4, "table": 1}
    assert finished.snakemake("table2", "fig06", "-n").jobs == {} and files() == before
    empty.snakemake("all_figures", "-n")
    assert not (empty / "results").exists()


def test_the_summary_and_snakemakes_report(finished):
    rows = [line.split("\t") for line in finished.snakemake("fig06", "--summary").stdout.splitlines()]
    (row,) = [row for row in rows if row[0].endswith("fig06.png")]
    assert (row[2], row[-2], row[-1]) == ("fig06", "ok", "no update")
    finished.snakemake("fig06", "table2", "--report", "all.zip")
    with zipfile.ZipFile(finished / "all.zip") as archive:
        assert any(name.endswith("fig06.png") for name in archive.namelist())
        assert "Sparsity, as the Gini index" in archive.read("all/report.html").decode()


def test_the_workflow_as_a_module_with_settings_of_its_own(finished):
    outer = Project(finished / "outer")
    outer.folder.mkdir()
    outer.code = finished.code
    shutil.copytree(finished / "results/runs", outer / "results/runs")
    settings = TINY | {"name": "inner", "sources": {}}
    snakefile = example("module divnorm").replace("divnorm/Snakefile", "../Snakefile")
    (outer / "Snakefile").write_text(re.sub(r"config:\s+{.*}", f"config: {settings}", snakefile))
    assert outer.snakemake("divnorm_fig06", "--cores", "1", study=None).jobs == {"divnorm_fig06": 1}
    made, original = outer / "results/inner/figures/fig06.csv", finished / "results/tiny/figures/fig06.csv"
    assert pd.read_csv(made)["mean"].equals(pd.read_csv(original)["mean"])

    # Its rules have other names there. They must still be local, and still be checked before the first job.
    settings |= {"datasets": {"imagenet": "imagenet"}, "slurm": {"account": "lab"}}
    (outer / "Snakefile").write_text(re.sub(r"config:\s+{.*}", f"config: {settings}", snakefile))
    outcome = outer.snakemake("divnorm_table1", "--cores", "1", study=None, fails=True)
    assert "sources.imagenet is not set" in outcome.text and outcome.jobs == {}
    ask = 'print("NOT LOCAL:", *({rule.name for rule in workflow.rules if rule.output} - workflow._localrules))'
    append(outer / "Snakefile", ask)
    submitted = re.search("NOT LOCAL: (.*)", outer.snakemake("--cores", "1", "--list", study=None).text)[1].split()
    assert {"divnorm_train", "divnorm_gini"} < set(submitted)
    assert [name for name in submitted if re.search("fig|table|filters|correlation|effect", name)] == []


def test_a_rule_of_ones_own_reads_measurements_as_files(finished):
    rule = 'rule mine:\n    input: study.measurements("gini", "cifar100")\n    output: "all.txt"\n'
    append(finished / "Snakefile", rule + '    shell: "cat {input:q} > {output}"\n')
    assert finished.snakemake("mine").jobs == {"mine": 1}
    stored = sorted(finished.folder.glob("results/runs/*/*/*/measurements/gini-*.csv"))
    assert (finished / "all.txt").read_text() == "".join(path.read_text() for path in stored)


@pytest.mark.parametrize("setting", ["figures={fig06: {function: 'os:f'}}", "measurements={gini: {function: 'os:f'}}"])
def test_a_name_that_a_rule_has_is_refused(setting, empty):
    assert "Two rules would be named" in empty.snakemake("-n", "--config", setting, fails=True).text


def test_the_report_waits_for_the_figures_that_were_drawn_or_are_asked_for(finished):
    (finished / "results/tiny/figures/cifar100/fig28.png").write_bytes(b"damaged")
    said = finished.snakemake("report", "compare_gini", "-n").text
    (inputs,) = re.findall(r"rule report:\n +input: (.*)", said)
    assert re.findall(r"(\w+)/cifar100/(\w+)\.png", inputs) == [("figures", "fig28"), ("comparisons", "gini")]
    assert "rule fig28_cifar100:" in said
