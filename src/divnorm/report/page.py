"""report.html: the verdicts, tables and figures of a study, in one file that needs no network."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from divnorm.claims.answer import word_of
from divnorm.claims.conditions import REDUCED, can_decide
from divnorm.claims.table import CLAIMS, HOLDS_SHUFFLED, HOLDS_UNTRAINED
from divnorm.files import write_text
from divnorm.report import claim_rows, deviations
from divnorm.report.answer import answer, tally
from divnorm.report.hardware import hardware_rows, trained_unlike
from divnorm.report.main_deviations import main_deviations
from divnorm.report.outputs import Output, not_drawn, read_output, standing_for
from divnorm.report.topics import FIGURES_OF, OWN, TOPICS, Topic
from divnorm.results.notes import SYNTHETIC, TRAINED_ALIKE
from divnorm.results.plan import Plan
from divnorm.results.record import read_record
from divnorm.spec.study import Study

FIRST_PICTURE = "effect"
PARTIAL = "PARTIAL: only the runs and measurements that were ready are used."
# A claim with such a remark is weak evidence, and has this label beside its outcome.
WEAKNESSES = {HOLDS_UNTRAINED: "holds even untrained", HOLDS_SHUFFLED: "holds even shuffled"}


def write(stem: Path, *, contents: Mapping[str, Any]) -> None:
    """The page, and its claims and deviations as LaTeX.

    `contents` has the study's `settings`, its `runs`, the `measurements` that it uses, and its `outputs`.
    """
    study, folder = Study.model_validate(contents["settings"]), stem.parent
    plan, claims = Plan(study), claim_rows.read_claims(folder)
    datasets = [spec.dataset for spec in plan.datasets.values()]
    synthetic = any(dataset.generated for dataset in datasets)
    warnings = [SYNTHETIC] * synthetic + [PARTIAL] * study.partial
    claim_rows.write_latex(folder / "tables/claims.tex", claims, study.name, warnings)
    deviations.write_latex(folder / "tables/deviations.tex", study, warnings, contents["measurements"])

    records = {run: read_record(study.results_dir / "runs" / run) for run in contents["runs"]}
    outputs = [read_output(name, about, folder, plan) for name, about in contents["outputs"].items()]
    shown = {output.name: output for output in outputs if not output.why_not_drawn}
    unlike = trained_unlike(records.values())
    for output in shown.values():
        output.notes = _said_once(output.notes, unlike)
    claims = [_as_shown(claim, shown, unlike) for claim in claims]
    page = (
        _environment()
        .get_template("page.html")
        .render(
            study=study,
            datasets=[dataset.title for dataset in datasets],
            synthetic=synthetic,
            reduced=any(claim["scale"] == REDUCED for claim in claims),
            answer=answer(claims),
            rows={
                "all": len(claims),
                "decidable": sum(can_decide(claim, plan) for claim in CLAIMS),
                "tally": tally(claims),
            },
            first=shown.get(FIRST_PICTURE),
            statements=claim_rows.read_answer(folder, claims),
            not_drawn=not_drawn(outputs, shown),
            topics=list(_topics(claims, [output for output in shown.values() if output.name != FIRST_PICTURE])),
            shared_caveats=_shared_caveats(claims, shown.values(), unlike),
            unlike=unlike,
            records=records,
            lost={run: record for run, record in records.items() if record.status != "learned"},
            main_deviations=main_deviations(plan),
            deviations=deviations.deviations(study, contents["measurements"]),
            compute=list(hardware_rows(records.values())),
        )
    )
    write_text(folder / "report.html", page)


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"number": claim_rows.number, "beside": claim_rows.beside, "word": word_of}
    return environment


def _said_once(sentences: Iterable[str], unlike: str) -> list[str]:
    return list(dict.fromkeys(unlike if TRAINED_ALIKE in sentence else sentence for sentence in sentences))


def _as_shown(claim: Mapping[str, Any], shown: Mapping[str, Output], unlike: str) -> dict[str, Any]:
    caveats = _said_once(claim["caveats"], unlike)
    weaknesses = tuple(label for remark, label in WEAKNESSES.items() if any(remark in each for each in caveats))
    for remark in WEAKNESSES:
        caveats = [rest for each in caveats if (rest := each.replace(remark, "").strip())]
    figures = [shown[found] for name in FIGURES_OF[claim["id"]] if (found := standing_for(name, shown))]
    to_draw = [name for name in FIGURES_OF[claim["id"]] if name.endswith("_cifar100") and name not in shown]
    return {**claim, "caveats": caveats, "weaknesses": weaknesses, "figures": figures, "to_draw": to_draw}


def _shared_caveats(claims: Sequence[Mapping[str, Any]], outputs: Iterable[Output], unlike: str) -> list[str]:
    """Those that are numbered, and given once at the end."""
    counts = Counter(caveat for claim in claims for caveat in claim["caveats"])
    is_unlike = unlike in counts or any(unlike in output.notes for output in outputs)
    return list(dict.fromkeys([*(caveat for caveat, count in counts.items() if count > 1), *[unlike] * is_unlike]))


def _topics(claims: list[dict[str, Any]], outputs: list[Output]) -> Iterator[dict[str, Any]]:
    """The paper's topics, then what goes beyond it, then the user's. Claims that have a number come first."""
    for category in sorted(dict.fromkeys([*TOPICS, *(output.topic for output in outputs)]), key=OWN.__eq__):
        topic = TOPICS.get(category, Topic(category, category))
        own = sorted((each for each in claims if each["id"][0] == topic.letter), key=lambda each: not each["estimate"])
        if (drawn := [output for output in outputs if output.topic == category]) or own:
            yield topic._asdict() | {
                "id": f"topic-{'-'.join(category.lower().split())}",
                "claims": own,
                "outputs": sorted(drawn, key=_place),
            }


def _place(output: Output) -> tuple[bool, str]:
    """Tables first, and a figure on another data set among the paper's figures."""
    is_numbered = output.title.startswith("Figure ")
    return bool(output.image), output.name if is_numbered else "~"
