"""Which studies have used each run and packed data set, so that `divnorm prune` knows what is still wanted.

runs.csv has only a study's last start, which may have had an override. And a data folder may serve several
results folders.
"""

import json
from contextlib import suppress
from pathlib import Path

from divnorm.files import short_hash, write_if_changed
from divnorm.results.listing import RUNS, read_run_list
from divnorm.results.plan import Plan

_EVER_USED = ".runs-ever-used.json"


def note_what_is_used(plan: Plan) -> None:
    runs = runs_ever_used_by(plan.folder) | {f"runs/{run_id}" for run_id in plan.runs}
    write_if_changed(plan.folder / _EVER_USED, json.dumps(sorted(runs), indent=0))
    study = str(plan.folder.resolve())
    for dataset in plan.datasets:
        with suppress(OSError):  # the data folder may be someone else's
            write_if_changed(_users_folder(plan.packed(dataset)) / short_hash(study), study)


def runs_ever_used_by(study: Path) -> set[str]:
    """Their folders, from the results folder."""
    noted = json.loads((study / _EVER_USED).read_bytes()) if (study / _EVER_USED).exists() else []
    return {*noted, *(row["folder"] for row in (read_run_list(study) if (study / RUNS).exists() else ()))}


def studies_that_use(packed: Path) -> set[Path]:
    """The folders of their outputs, if those are still there."""
    studies = {Path(note.read_text(encoding="utf-8")) for note in _users_folder(packed).glob("[!.]*")}
    return set(filter(Path.exists, studies))


def _users_folder(packed: Path) -> Path:
    return packed.with_name(f".{packed.name}.users")
