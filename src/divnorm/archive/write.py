"""The job behind `archive` and `archive_with_weights`."""

import gzip
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from divnorm.archive.folder import copy_files, write_readme, write_study
from divnorm.archive.privacy import check_names_no_site
from divnorm.archive.results import RESULTS, archived, copy, copy_outputs, run_files, weight_files
from divnorm.errors import UserError
from divnorm.files import atomic, checksum, write_text
from divnorm.results.listing import RUNS, STUDY
from divnorm.results.output import read_output_record
from divnorm.results.plan import Plan
from divnorm.workflow.code_hash import Code
from divnorm.workflow.frozen import frozen_study
from divnorm.workflow.logs import log


def write(archive: Path, *, contents: Mapping[str, Any], weights: bool) -> None:
    """Lays the folder out, proves that its workflow runs, and only then packs it. `contents` is from `Archive`."""
    plan = Plan(study := frozen_study())
    files = {Path(name): Path(file) for name, file in contents["files"].items()}
    outputs = [[Path(path) for path in of_a_rule] for of_a_rule in contents["outputs"]]
    heavy = {archived(file, study.results_dir): file for file in weight_files(plan.folder)} if weights else {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, study.name)
        copy_files(files, folder)
        write_study(plan, folder)
        write_readme(study, folder, contents["libraries"], weights=weights)
        for file in (*run_files(plan.folder), plan.folder / RUNS, plan.folder / STUDY):
            copy(file, study.results_dir, folder / RESULTS)
        _copy_or_redraw(outputs, contents["all_figures"], study.results_dir, folder)
        homes = {file.parents[len(name.parts) - 1] for name, file in files.items()}
        users = [archived(path, study.results_dir) for each in outputs if not _is_by_our_code(each[0]) for path in each]
        check_names_no_site(folder, study, [*homes, Path(scratch)], users)
        _pack(folder, heavy, archive)
    write_text(Path(f"{archive}.sha256"), f"{checksum(archive)}  {archive.name}\n")


def _copy_or_redraw(by_rule: list[list[Path]], all_figures: Collection[str], results_dir: Path, folder: Path) -> None:
    """The report is made anew, since it shows the study's command line. So is whatever the user's modules draw, which
    proves that the folder has all that they need."""
    later = []
    for outputs in by_rule:
        if str(outputs[0]) in all_figures and _must_be_redrawn(outputs[0]):
            later.append(outputs)
        else:
            copy_outputs(outputs, results_dir, folder)
    _date(folder)
    _run_all_figures(folder)
    for outputs in later:
        if not (folder / archived(outputs[0], results_dir)).exists():  # it is of a workflow that has ours as a module
            copy_outputs(outputs, results_dir, folder)
        for numbers in (path for path in outputs if path.suffix == ".csv"):
            if checksum(numbers) != checksum(folder / archived(numbers, results_dir)):
                raise UserError(
                    f"{numbers} has other numbers when it is made in the archive's folder, so no archive was written. "
                    "Keep any file that your code reads in workflow/, and seed any random numbers. Then make that "
                    "output again with -f."
                )


def _must_be_redrawn(output: Path) -> bool:
    return bool(_code_behind(output)) and (output.suffix == ".html" or not _is_by_our_code(output))


def _is_by_our_code(output: Path) -> bool:
    return {name.partition(".")[0] for name in _code_behind(output)} == {"divnorm"}


def _code_behind(output: Path) -> list[str]:
    """Empty if its rule does not use `code_of`."""
    if not (text := read_output_record(output).get("params", {}).get("code")):
        return []
    code = Code.parse(text)
    return [code.function, *code.modules]


def _date(folder: Path) -> None:
    now = int(time.time())
    for path in folder.rglob("*"):
        os.utime(path, (_time_of(path.relative_to(folder), now),) * 2)


def _time_of(name: Path, now: int) -> int:
    """Snakemake makes an output again if an input is newer, or if its script is not older."""
    return now if name.is_relative_to(RESULTS) else now - 60


def _run_all_figures(folder: Path) -> None:
    """The folder has no weights yet, so this can only draw."""
    environment = {name: text for name, text in os.environ.items() if not name.startswith(("DIVNORM_", "SNAKEMAKE_"))}
    path = [os.environ["DIVNORM_PACKAGE"], *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    environment |= {"PYTHONPATH": os.pathsep.join(filter(None, path)), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "snakemake", "all_figures", "--cores", "1"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    log.info("`snakemake all_figures` in the archive's folder said:\n%s%s", done.stdout, done.stderr)
    if done.returncode:
        causes = re.findall(r"^\w*(?:Error|Exception)\b.*", done.stderr, re.MULTILINE)
        raise UserError(
            f"`snakemake all_figures` fails in the archive's folder, so no archive was written. {' '.join(causes[:1])} "
            "If your code reads a file that the archive lacks, keep that file in workflow/."
        )
    for leftover in (folder / ".snakemake", *folder.glob("data/.*.users"), *folder.glob(f"{RESULTS}/*/logs")):
        shutil.rmtree(leftover, ignore_errors=True)


def _pack(folder: Path, further: Mapping[Path, Path], archive: Path) -> None:
    """Only plain files, with no owner. Weights hardly compress, so little time is spent on them."""
    files = {file.relative_to(folder): file for file in folder.rglob("*") if file.is_file()} | dict(further)
    now = int(time.time())
    with (
        atomic(archive) as temporary,
        temporary.open("wb") as stream,
        gzip.GzipFile("", "wb", 1 if further else 6, stream, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as tar,
    ):
        for name, file in sorted(files.items()):
            member = tarfile.TarInfo(f"{folder.name}/{name}")
            member.size, member.mtime = file.stat().st_size, _time_of(name, now)
            member.mode = 0o755 if os.access(file, os.X_OK) else 0o644
            with file.open("rb") as content:
                tar.addfile(member, content)
