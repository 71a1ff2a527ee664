"""claims.csv and report.html, from tiny real runs."""

import base64
import re
import shlex
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import study

from divnorm.claims.judge import REMARKS
from divnorm.measure import correlation_by_filter
from divnorm.report import page as report_page
from divnorm.report.claim_rows import number
from divnorm.report.deviations import deviations
from divnorm.report.page import TOPICS
from divnorm.workflow.frozen import as_arguments
from divnorm.workflow.inputs import tables_and_figures

pytestmark = pytest.mark.xdist_group("bench")
AWKWARD = "Jo's <script>$(x) & y.yaml"


class Page(HTMLParser):
    """The text and the images of each element that has an id."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text, self.images, self._at = set(), [], {}, {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self._at = attributes.get("id", self._at)
        self.links += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            self.images[self._at] = base64.b64decode(attributes["src"].partition(",")[2])

    def handle_data(self, data):
        self.text[self._at] = f"{self.text.get(self._at, '')} {data}"


@pytest.fixture(scope="module")
def made(bench_with):
    bench = bench_with(seeds=1)
    for target in tables_and_figures(bench.rules.values(), bench.plan.outputs).keys() & bench.with_data():
        bench.make(target)
    claims = bench.make("claims").with_suffix(".csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DIVNORM_STUDY_ARGUMENTS", as_arguments(bench.plan.study, [Path(AWKWARD)], {}))
        report = bench.make("report").with_suffix(".html")
    return bench, pd.read_csv(claims, index_col="id"), Page(report.read_text())


def test_claims_are_the_differences_in_the_table(made):
    bench, claims, _ = made
    table = pd.read_csv(bench.plan.outputs / "tables/table2.csv", index_col="model")
    assert " ".join(claims) == (
        "claim paper estimate low high n interval_over scale verdict note direction primary holds_papers_number "
        "outcome seeds power seeds_needed beside beside_estimate beside_low beside_high"
    )
    for column, accuracy in (("estimate", table.validation_augmented), ("beside_estimate", table.validation)):
        assert claims[column]["A1b"] == pytest.approx(accuracy["DivisiveBatch"] - accuracy["Batch"], abs=1e-4)
    assert "No run of Group learned" in claims.note["A1c"] and "leaves out datasets.imagenet" in claims.note["A3a"]
    assert "sweep.k has only one value" in claims.note["S2d"]
    gini = pd.read_csv(bench.plan.outputs / "figures/fig06.csv").query("operation == 'hidden2.relu'").set_index("model")
    assert claims.estimate["G2d"] == pytest.approx(gini["mean"]["DivisiveLayer"] - gini["mean"]["Layer"], abs=1e-5)


def test_the_report_has_everything_and_needs_nothing(made):
    bench, claims, page = made
    assert {
        *claims.index,
        *(f"fig{number:02d}" for number in range(1, 32)),
        "table1",
        "table2",
        "primary-A1b",
        "runs",
        "deviations",
        "compute",
    } <= set(page.text)
    files = [link for link in page.links if not link.startswith(("data:", "#"))]
    assert {str(bench.plan.outputs / f"tables/{name}.tex") for name in ("claims", "deviations")} <= set(
        bench.rules["report"].outputs
    )
    assert "figures/fig06.pdf" in files and all((bench.plan.outputs / file).exists() for file in files)
    assert all(link[1:] in page.text for link in page.links if link.startswith("#"))
    assert bench.runs("Batch")[0].id in page.text["fig06"]
    assert " ".join(page.text.values()).count("Generated data gives no verdict.") == 1
    assert page.images == {path.stem: path.read_bytes() for path in (bench.plan.outputs / "figures").glob("*.png")}
    assert "SYNTHETIC" in page.text[None] and "Not run" in page.text["fig02"]
    assert re.search(r"BatchDivisive\s+1/1.*My_Instance", page.text["table2"], re.DOTALL)
    assert "54.88 ± 0.07" in page.text["table2"] and re.search(r"Group\s+diverged", page.text["runs"])
    assert re.search(r"network.width\s+0.0625\s+1\s", page.text["deviations"]) and "float32" in page.text["compute"]


def test_the_report_opens_with_the_picture_and_the_answer(made):
    bench, claims, page = made
    assert list(page.text)[:4] == [None, "effect", "answer", "primary"]
    shown, answer = " ".join(page.text["answer"].split()), pd.read_csv(bench.plan.outputs / "answer.csv")
    assert all(statement.rpartition(" (")[0] in shown for statement in answer.statement)
    assert f"not tested −1.88 {number(str(claims.estimate['A2']))} " in shown
    assert f"With clean images: {number(str(claims.beside_estimate['A2']))} " in shown
    assert "can give a verdict on none of them" in shown


def report_of(bench, folder, outputs):
    """With the claims in `folder`, and outputs that were not made."""
    contents = bench.rules["report"].param("contents")
    contents["outputs"] = {name: {"caption": "", "topic": topic, "made": False} for name, topic in outputs.items()}
    shutil.copy(bench.plan.outputs / "answer.csv", folder)
    report_page.write(folder / "report", contents=contents)
    return Page((folder / "report.html").read_text())


def test_a_row_with_an_estimate_and_no_verdict_is_shown_by_its_outcome(made, tmp_path):
    bench, claims, _ = made
    claims = claims.assign(scale="at reduced scale")
    claims.loc["A1b", "outcome"] = "agrees, at width 0.25"
    claims.to_csv(tmp_path / "claims.csv")
    shutil.copy(bench.plan.outputs / REMARKS, tmp_path)
    page = report_of(bench, tmp_path, {})
    assert "agrees at width 0.25" in " ".join(page.text["A1b"].split()) and "not tested" not in page.text["A1b"]
    assert "That is at width 0.25, so it gives no verdict" in page.text[None]
    assert (
        "1 agrees without a verdict and 4 are not tested" in page.text[None]
        and "agrees: 1" in page.text["topic-accuracy"]
    )
    assert "& agrees, at width 0.25 &" in (tmp_path / "tables/claims.tex").read_text()


def test_pairs_that_are_planned_but_not_ready_only_lack_a_result(made, tmp_path):
    bench, claims, _ = made
    claims.assign(scale="at reduced scale", estimate=None).to_csv(tmp_path / "claims.csv")
    shutil.copy(bench.plan.outputs / REMARKS, tmp_path)
    top = report_of(bench, tmp_path, {}).text[None]
    assert "There is no result on CIFAR-100 for batch norm" in top and "No other pair of models has a result" in top


def test_what_goes_beyond_the_paper_comes_after_it_and_before_the_users_own(made, tmp_path):
    for name in ("claims.csv", REMARKS):
        shutil.copy(made[0].plan.outputs / name, tmp_path)
    page = report_of(made[0], tmp_path, {"mine": None, "ours": "Other", "new": "Beyond the paper"})
    topics = [name for name in page.text if name and name.startswith("topic-")]
    assert topics[len(TOPICS) :] == ["topic-beyond-the-paper", "topic-other", "topic-your-own"]
    assert "The paper has none of these" in page.text["topic-beyond-the-paper"]


def test_a_users_text_stays_text(made):
    page = made[2]
    assert "script" not in page.tags
    assert shlex.split(re.search("snakemake .*", page.text["fig06"])[0]) == [
        "snakemake",
        "fig06",
        "--configfile",
        AWKWARD,
    ]


def test_the_command_names_the_study_that_a_profile_chose():
    arguments = as_arguments(study("paper"), [], {"training": {"epochs": 3}})
    assert shlex.split(arguments) == ["--config", "study=paper", 'training={"epochs": 3}']


def test_deviations_follow_the_settings_in_force():
    usual, code = ({row.setting: row for row in deviations(study(name))} for name in ("paper", "authors-code"))
    assert (usual["network.conv_init"].here, code["network.conv_init"].here) == ("he", "pytorch")
    assert code["network.second_filter"].here == "cifar100: 3, imagenet: 5"
    assert code["exceptions.cifar100.NoNorm.second_filter"].here == "5" and "training.epochs" not in usual
    assert deviations(study("paper", data_dir="elsewhere", threads=3, name="other")) == deviations(study("paper"))
    assert deviations(study("paper", training={"epochs": 7}))[0] == ("training.epochs", "90", "7")


def test_divisives_alpha_is_a_deviation_but_in_the_sweep():
    rows = {row.setting: row for row in deviations(study("paper"))}
    assert rows["divisive.alone.alpha"].here == "1" and rows["divisive.alone.alpha"].paper.startswith("0.1;")
    assert rows["sweep.alpha_alone"][1:] == ("0.1", "0.1") and not any("stabilizer" in name for name in rows)
    assert deviations(study("paper", stabilizer={"clip_norm": 1}))[0] == ("stabilizer.clip_norm", "not stated", "1")


def test_our_own_defaults_are_not_ascribed_to_the_paper():
    paper = {row.setting: row.paper for row in deviations(study("demo"))}
    assert paper["analyses.simulation.trials"] == paper["packing.generated_per_class"] == "not stated"
    assert paper["analyses.manifolds.dimensions"] == "not stated"
    assert paper["analyses.manifolds.images"] == "100"


def test_correlation_by_filter_is_numpys(bench_with):
    bench = bench_with(seeds=1)
    checkpoint = bench.checkpoint(bench.runs("Batch")[0])
    table = correlation_by_filter.measure(checkpoint, kind="pearson").query("layer == 3 and filter == 1")
    row = np.corrcoef(checkpoint.weights("block3.conv.weight").reshape(24, -1))[1]
    assert table.correlation.tolist() == pytest.approx([row[[0, 2, 3, 4]].mean(), row[5:14].mean(), row[14:].mean()])
