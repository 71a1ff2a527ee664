"""claims.csv and report.html, from tiny real runs."""

import base64
import json
import os
import re
import shlex
import shutil
import subprocess
import unicodedata
from collections import Counter, defaultdict
from contextlib import chdir
from html.parser import HTMLParser
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import study
from PIL import Image

from divnorm.claims.evidence import EVIDENCE
from divnorm.claims.judge import REMARKS
from divnorm.claims.table import CLAIMS
from divnorm.measure import correlation_by_filter
from divnorm.report import page as report_page
from divnorm.report.claim_rows import number
from divnorm.report.deviations import deviations
from divnorm.report.hardware import trained_unlike
from divnorm.report.main_deviations import main_deviations
from divnorm.report.topics import FIGURES_OF
from divnorm.results.notes import mixed_arithmetic
from divnorm.results.output import Reason, why_outdated
from divnorm.results.plan import Plan
from divnorm.spec.families import Selection
from divnorm.workflow.freshness import stored_files
from divnorm.workflow.frozen import as_arguments
from divnorm.workflow.inputs import selections_of, tables_and_figures

pytestmark = pytest.mark.xdist_group("bench")
AWKWARD = "Jo's <script>$(x) & y.yaml"


class Page(HTMLParser):
    """The text, the links and the images of each element that has an id. And the text of every cell of a table."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.text, self.images, self.cells = html, set(), {}, {}, []
        self.links, self._at, self._in_cell = defaultdict(list), None, False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self._at = attributes.get("id", self._at)
        self.links[self._at] += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            self.images[self._at] = base64.b64decode(attributes["src"].partition(",")[2])
        if tag in ("td", "th"):
            self.cells.append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text[self._at] = " ".join(f"{self.text.get(self._at, '')} {data}".split())
        if self._in_cell:
            self.cells[-1] += data


@pytest.fixture(scope="module")
def made(bench_with):
    bench = bench_with(seeds=1)
    for target in tables_and_figures(bench.rules.values(), bench.plan.outputs).keys() & bench.with_data():
        bench.make(target)
    for target in ("fig28_cifar100", "compare_gini_cifar100"):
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
    assert {*claims.index, "table2", "runs", "deviations", "compute"} <= set(page.text)
    links = [link for own in page.links.values() for link in own]
    files = [link for link in links if not link.startswith(("data:", "#"))]
    assert {str(bench.plan.outputs / f"tables/{name}.tex") for name in ("claims", "deviations")} <= set(
        bench.rules["report"].outputs
    )
    assert "figures/fig06.pdf" in files and all((bench.plan.outputs / file).exists() for file in files)
    assert all(link[1:] in page.text for link in links if link.startswith("#"))
    assert bench.runs("Batch")[0].id in page.text["fig06"]
    assert " ".join(page.text.values()).count("Generated data gives no verdict.") == 1
    assert "SYNTHETIC" in page.text[None] and "effect_curve." not in page.text["effect_curve"]
    assert re.search(r"BatchDivisive\s+1/1.*My_Instance", page.text["table2"], re.DOTALL)
    assert "54.88 ± 0.07" in page.text["table2"] and re.search(r"Group\s+diverged", page.text["runs"])
    assert "network.width 0.0625 1 " in page.text["settings"] and "float32" in page.text["compute"]


def test_every_drawn_figure_is_in_the_report_and_the_others_are_named(made):
    bench, _, page = made
    pictures = {
        name: Path(path) for name, rule in bench.rules.items() for path in rule.outputs if path.endswith(".png")
    }
    drawn = {
        name: file.read_bytes()
        for name, file in pictures.items()
        if file.exists() and "not_drawn" not in pd.read_csv(file.with_suffix(".csv"))
    }
    assert {"fig06", "fig28_cifar100", "compare_gini_cifar100"} <= drawn.keys() and page.images == drawn
    named = re.search(r"Table 1 and Figures? (.*?): The study leaves out ImageNet", page.text["not-drawn"])[1]
    spans = [list(map(int, span.split("–"))) for span in named.split(", ")]
    missing = {f"fig{number:02d}" for span in spans for number in range(span[0], span[-1] + 1)}
    assert missing == {f"fig{number:02d}" for number in range(1, 32)} - {name[:5] for name in drawn}


def test_one_more_figure_makes_the_report_out_of_date(made):
    def why(bench):
        rule = bench.rules["report"]
        with chdir(bench.folder):
            sources = stored_files(rule.input_files(but=rule.inputs["check"]), bench.plan.study.results_dir)
            return why_outdated(
                list(map(Path, rule.outputs)), {name: rule.param(name) for name in rule.params}, sources
            )

    bench = made[0]
    assert why(bench) is None
    stem = bench.make("fig17_cifar100")
    assert why(type(bench)(bench.folder, seeds=1)) == Reason.SOURCES
    for file in stem.parent.glob("fig17.*"):
        file.unlink()


def test_a_figures_notes_are_text_and_its_warning_stays_in_the_picture(made):
    page = made[2]
    assert "Group is missing: 1 diverged." in page.text["fig06"]
    pixels = np.asarray(Image.open(BytesIO(page.images["fig06"])).convert("RGB"), dtype=int)
    height = round(pixels.shape[1] / float(re.search(r'id="fig06".*?--ratio: ([\d.]+)', page.html, re.DOTALL)[1]))
    is_red, is_ink = (pixels[..., 0] - pixels[..., 1] > 100).any(axis=1), (pixels < 128).any(axis=(1, 2))
    # The last line that shows is the red warning, and all that is hidden is grey.
    assert is_red[height - 15 : height].any() and is_ink[height:].any() and not is_red[height:].any()


def test_a_claim_links_to_the_figure_that_is_shown_and_names_its_pair(made):
    bench, _, page = made
    assert "#fig06" in page.links["G1a"] and "#fig28_cifar100" in page.links["F3b-cifar"]
    assert {"#effect", "#table2", "#fig06"} <= set(page.links["answer"]) and "#table1" not in page.links["A3a"]
    assert "DivisiveLayer against Layer." in page.text["G2d"]
    gini = pd.read_csv(bench.plan.outputs / "figures/fig06.csv").query("kind == 'divisive' or kind == 'relu'")
    steps = gini.assign(step=gini.groupby("model")["mean"].diff()).query("kind == 'divisive'")
    weakest = steps[steps.model.str.startswith("Divisive")].sort_values("step").model.iloc[0]
    assert f". {weakest}, the least favourable of 4 models." in page.text["G1a"]


def test_each_claims_figures_are_of_its_data_set_and_have_its_models(bench_with):
    rules = bench_with(seeds=1).rules
    for claim in CLAIMS:
        evidence = EVIDENCE[claim.statistic.quantity.evidence]
        drawn = [each for name in FIGURES_OF[claim.id] for each in selections_of(rules[name]).values()]
        assert {(each.part, each.sweep) for each in drawn} == {(evidence.part, evidence.sweep)}, claim.id
        lacking = [model for model in claim.statistic.models if not any(each.models(model) for each in drawn)]
        assert lacking == [("divisive",)] * (claim.id == "S1"), claim.id  # the paper draws no sweep of Divisive


def test_a_claim_that_holds_untrained_is_marked(made):
    _, claims, page = made
    marked = [name for name in claims.index if re.search(rf'id="{name}"((?!</tr>).)* weak">', page.html, re.DOTALL)]
    assert marked == claims.index[claims.note.str.contains("Untrained networks|names are shuffled")].tolist()
    assert "holds even untrained" in page.text["G1a"] and page.text["answer"].count("holds even untrained") == 3


def test_an_a4_print_has_every_claim_and_every_column(made, tmp_path):
    if not (shutil.which("chromium") and shutil.which("pdftotext")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Printing needs chromium and pdftotext.")
    _, claims, page = made
    # The pictures keep their room without their pixels, which would take most of the time.
    html = re.sub(r'base64,[^"]*', "base64,", page.html).replace("</style>", "@page { size: A4; }</style>")
    (tmp_path / "report.html").write_text(html)
    options = "headless no-sandbox disable-gpu no-first-run disable-background-networking disable-component-update"
    options += " disable-quic disable-sync no-pdf-header-footer user-data-dir=profile print-to-pdf=report.pdf"
    for command in (
        ["chromium", *(f"--{option}" for option in options.split()), (tmp_path / "report.html").as_uri()],
        ["pdftotext", "-raw", "report.pdf"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=300)

    def squeezed(text):
        return re.sub(r"[\s-]", "", unicodedata.normalize("NFKC", text))

    printed, cells = squeezed((tmp_path / "report.txt").read_text()), Counter(map(squeezed, page.cells))
    assert [cell for cell, count in cells.items() if printed.count(cell) < count] == []
    assert all(squeezed(text) in printed for text in claims.claim) and "54.88±0.07" in cells


def test_the_report_opens_with_the_picture_and_the_answer(made):
    bench, claims, page = made
    assert list(page.text)[:3] == [None, "effect", "answer"]
    shown, answer = page.text["answer"], pd.read_csv(bench.plan.outputs / "answer.csv")
    assert all(statement.rpartition(" (")[0] in shown for statement in answer.statement)
    assert f"not tested −1.88 {number(str(claims.estimate['A2']))} " in shown
    assert f"With clean images: {number(str(claims.beside_estimate['A2']))} " in shown
    assert "can give a verdict on none of them" in shown


def report_of(bench, folder, topics=None):
    """With the claims in `folder`, and a copy of Figure 6 under each of these names and topics."""
    contents = bench.rules["report"].param("contents")
    original = contents["outputs"]["fig06"] | {"stem": str(bench.plan.outputs / "figures/fig06")}
    contents["outputs"] = {name: original | {"topic": topic} for name, topic in (topics or {}).items()}
    for name in ("answer.csv", "claims.csv", REMARKS):
        if not (folder / name).exists():
            shutil.copy(bench.plan.outputs / name, folder)
    report_page.write(folder / "report", contents=contents)
    return Page((folder / "report.html").read_text())


def test_a_row_with_an_estimate_and_no_verdict_is_shown_by_its_outcome(made, tmp_path):
    bench, claims, _ = made
    claims = claims.assign(scale="at reduced scale")
    claims.loc["A1b", "outcome"] = "agrees, at width 0.25"
    claims.to_csv(tmp_path / "claims.csv")
    page = report_of(bench, tmp_path)
    assert "agrees at width 0.25" in " ".join(page.text["A1b"].split()) and "not tested" not in page.text["A1b"]
    assert "That is at width 0.25, so it gives no verdict" in page.text[None]
    assert "1 agrees without a verdict and 4 are not tested" in page.text[None]
    assert "& agrees, at width 0.25 &" in (tmp_path / "tables/claims.tex").read_text()


def test_pairs_that_are_planned_but_not_ready_only_lack_a_result(made, tmp_path):
    bench, claims, _ = made
    claims.assign(scale="at reduced scale", estimate=None).to_csv(tmp_path / "claims.csv")
    top = report_of(bench, tmp_path).text[None]
    assert "There is no result on CIFAR-100 for batch norm" in top and "No other pair of models has a result" in top


def test_what_goes_beyond_the_paper_comes_after_it_and_before_the_users_own(made, tmp_path):
    page = report_of(made[0], tmp_path, {"mine": None, "ours": "<i>Other", "new": "Beyond the paper"})
    topics = [name for name in page.text if name and name.startswith("topic-")]
    assert topics[-4:] == ["topic-shape-bias", "topic-beyond-the-paper", "topic-<i>other", "topic-your-own"]
    assert "The paper has none of these" in page.text["topic-beyond-the-paper"]
    assert page.text["topic-<i>other"] == "<i>Other"


def test_the_report_says_once_that_runs_trained_on_other_devices(made, tmp_path):
    bench = made[0]
    results = bench.results("claims", Selection("cifar100"))
    odd = bench.runs("Batch")[0].id
    results.records[odd] = results.records[odd].model_copy(update={"precision": "bfloat16"})
    remarks = json.loads((bench.plan.outputs / REMARKS).read_text())
    for name, models in (("A1b", ["Batch", "DivisiveBatch"]), ("A8a", ["Batch", "NoNorm"])):
        (sentence,) = mixed_arithmetic(results, models)
        remarks[name]["caveats"].append(sentence)
    (tmp_path / REMARKS).write_text(json.dumps(remarks))
    page = report_of(bench, tmp_path)
    (caveat,) = [name for name, text in page.text.items() if "on a CPU" in text]
    assert f"#{caveat}" in page.links["A1b"] and f"#{caveat}" in page.links["A8a"]
    assert "; Batch (seed 0) trained in bfloat16 on a CPU." in trained_unlike(results.records.values())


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


def test_the_deviations_lead_with_words_and_leave_out_what_never_ran():
    words = main_deviations(Plan(study("long")))
    assert "0.25 times the paper's number of channels" in words[0] and "3 seeds instead of 30" in words[0]
    assert "ImageNet is left out" in words[1] and "sweep" in words[2] and "starts α at 1." in words[3]
    assert not re.search("left out|instead of|also changes", " ".join(main_deviations(Plan(study("paper")))))
    assert "settings of training: momentum." in " ".join(
        main_deviations(Plan(study("paper", training={"momentum": 0})))
    )
    names = " ".join(row.setting for row in deviations(study("long"), ["gini", "manifolds_relu"]))
    assert "analyses.gini" in names and "analyses.manifolds" in names and "network.width" in names
    assert not re.search("sweep|lrn|packing|batch_size|validation_resize|attacks", names)


def test_only_a_study_that_follows_the_text_points_to_the_authors_code():
    text, code = (" ".join(main_deviations(Plan(study(name)))) for name in ("paper", "authors-code"))
    assert "run the study authors-code" in text and "authors-code" not in code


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
