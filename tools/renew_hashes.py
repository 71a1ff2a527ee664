"""Keeps the stored measurements of AlexNet current after an edit that changes none of their numbers.

The code of an earlier commit trains and stores two small runs. That code and today's each measure them, and a
measurement's hash is renewed only if the numbers are the same. The name `layers` stands for the built-in layers, which
are compared by their probe. Exits with 1 if anything that was named is not renewed.
"""

import argparse
import io
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

ROOT = Path(__file__).parents[1]
LAYERS, ALL = "layers", "all"
# The demo, with enough images for several batches and with the searches that the demo skips.
STUDY = {
    "only_models": ["DivisiveBatch"],
    "sweep": {"models": []},
    "packing": {"generated_per_class": {"cifar100": 40, "imagenet": 16}},
    "training": {"precision": "float32", "batch_size": 8},
    "analyses": {
        **{name: {"images": 40} for name in ("gini", "activity", "corruptions", "pool")},
        "attacks": {"norms": ["l2", "linf"], "images": 24, "points": 12, "steps": 2},
        "manifolds": {"images": 8, "samples": 2, "dimensions": 60},
        "mean_field": {"rank": None},
    },
}


def code_in_rules(tree: Path) -> dict[str, list[str]]:
    """For each measurement, the function and any further modules that its rule names."""
    rules = (tree / "workflow/rules/measure.smk").read_text(encoding="utf-8")
    found = re.findall(r'study.measurement\(\s*"(\w+)".*?code_of\((.*?)\)', rules, re.DOTALL)
    return {name: re.findall(r'"(.*?)"', arguments) for name, arguments in found}


def modules_of(code: list[str]) -> str:
    """A measurement's key in earlier_hashes.json."""
    return " ".join(each.partition(":")[0] for each in code)


def measure_here(tree: Path, scratch: Path, names: list[str]) -> dict[str, Any]:
    """Each measurement's `hash` and `table`. It runs in a process that imports the divnorm of `tree`."""
    from divnorm.data.pack import pack
    from divnorm.measure.checkpoint import Checkpoint
    from divnorm.measure.execute import measure
    from divnorm.results.plan import Plan
    from divnorm.spec.load import load_study
    from divnorm.train.execute import train
    from divnorm.workflow.code_hash import AROUND_A_MEASUREMENT, code_hash

    study = load_study(tree / "config", [tree / "config/demo.yaml"], STUDY | {"results_dir": scratch}, with_local=False)
    found = {}
    for name, code in code_in_rules(tree).items():
        if name in names:
            # Only the network for photographs can be shown cue-conflict stimuli.
            run = Plan(study).main_runs["shapes224" if name == "shape_bias" else "shapes32"][0]
            if not (stored := scratch / run.dataset).exists():
                pack(run.recipe.data, None, stored / "packed")
                train(run, stored / "packed", device="cpu", threads=1, divisive_path="banded")
                run.folder.rename(stored / "run")
            checkpoint = Checkpoint(stored / "run", stored / "packed", divisive_path="banded")
            table = measure(code[0], checkpoint, study.analyses.of(name))
            found[name] = {"hash": code_hash(*modules_of(code).split(), *AROUND_A_MEASUREMENT), "table": table}
    return found


def measure_with(tree: Path, scratch: Path, names: list[str]) -> dict[str, Any]:
    command = [sys.executable, __file__, *names, "--measure", str(tree), str(scratch)]
    environment = os.environ | {"PYTHONPATH": str(tree / "src"), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stderr}\nThe code in {tree} could not measure. No measurement's hash was renewed.")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def difference(before: str, after: str) -> str | None:
    """Why two tables, as CSV text, are no proof that the numbers are the same."""
    old, new = (pd.read_csv(io.StringIO(text)) if text.strip() else pd.DataFrame() for text in (before, after))
    if old.empty:
        return "the small run gives no numbers to compare"
    if list(old) != list(new) or len(old) != len(new):
        return "the rows or columns differ"
    for column in old:
        try:
            pd.testing.assert_series_equal(old[column], new[column], check_dtype=False, rtol=1e-6, atol=1e-12)
        except AssertionError:
            return f"the column {column} differs"
    return None


def renewed(entry: dict[str, Any], before: str, today: str, *, same: bool) -> dict[str, Any]:
    """An entry of earlier_hashes.json lists hashes that all give the same numbers."""
    known = [*entry.get("earlier", ()), entry.get("today")]
    if not same:
        return {"today": today, "earlier": []} if before != today and {before, today} <= set(known) else entry
    alike = dict.fromkeys([*(known if before in known or today in known else ()), before])
    return {"today": today, "earlier": [each for each in alike if each != today]}


def renew_measurements(names: list[str], since: str) -> bool:
    rules, file = code_in_rules(ROOT), ROOT / "src/divnorm/results/earlier_hashes.json"
    keys = dict.fromkeys(modules_of(rules[name]) for name in names)
    sharing = {key: [name for name, code in rules.items() if modules_of(code) == key] for key in keys}
    names = [name for group in sharing.values() for name in group]  # those of one hash must all be the same
    with tempfile.TemporaryDirectory() as folder:
        earlier, scratch = Path(folder, "earlier"), Path(folder, "runs")
        export = ["git", "archive", since, "src", "config", "workflow"]
        if (archive := subprocess.run(export, cwd=ROOT, stdout=subprocess.PIPE, check=False)).returncode:
            sys.exit(f"git cannot give the code of {since}. Name a commit with --since.")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
            tar.extractall(earlier, filter="data")
        if new := set(names) - code_in_rules(earlier).keys():
            sys.exit(f"{since} has no measurement {min(new)}, so there is nothing to renew for it. Leave it out.")
        before, after = (measure_with(tree, scratch, names) for tree in (earlier, ROOT))
    entries, all_same = json.loads(file.read_bytes()), True
    for key, group in sharing.items():
        problem = next(filter(None, (difference(before[name]["table"], after[name]["table"]) for name in group)), None)
        hashes = before[group[0]]["hash"], after[group[0]]["hash"]
        if entry := renewed(entries.get(key, {}), *hashes, same=not problem):
            entries[key] = entry
        print(f"{', '.join(group)}: {f'NOT renewed: {problem}' if problem else 'the same numbers; renewed'}")
        all_same &= not problem
    file.write_text(json.dumps(entries, indent=2) + "\n", encoding="utf-8")
    return all_same


def renew_layers() -> bool:
    """Spares every workflow folder one import of torch, to probe the layers."""
    from divnorm.networks.probe import probe_layers
    from divnorm.results.layer_probe import ORIGINAL_LAYERS, agree, original_layers
    from divnorm.workflow.code_hash import built_in_layers_hash

    original = original_layers()
    today = probe_layers(original["probe"])
    if changed := [name for name, numbers in today.items() if not agree(numbers, original["probe"][name])]:
        print(f"{LAYERS}: NOT renewed: the outputs or gradients of {', '.join(changed)} differ")
        return False
    content = original | {"code": built_in_layers_hash()}
    ORIGINAL_LAYERS.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    print(f"{LAYERS}: the same outputs and gradients; renewed")
    return True


def main() -> None:
    known = [*code_in_rules(ROOT), LAYERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*known, ALL], metavar="NAME", help=", ".join([*known, ALL]))
    parser.add_argument("--since", default="HEAD", metavar="COMMIT", help="the code before the edit (default: HEAD)")
    parser.add_argument("--measure", nargs=2, type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        print(json.dumps(measure_here(given.measure[0], given.measure[1], given.names)))
        return
    sys.path.insert(0, str(ROOT / "src"))
    names = known if ALL in given.names else given.names
    measurements = [name for name in names if name != LAYERS]
    outcomes = [
        LAYERS not in names or renew_layers(),
        not measurements or renew_measurements(measurements, given.since),
    ]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
