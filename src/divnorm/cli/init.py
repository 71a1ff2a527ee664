"""`divnorm init`: laying the workflow into a folder."""

import os
import shutil
import time
from pathlib import Path

from divnorm.errors import UserError
from divnorm.files import write_if_changed, write_text
from divnorm.spec.load import BUILT_IN

_PACKAGE = Path(__file__).parents[1]
# A wheel carries a copy of the files; an editable install has the checkout's own.
TEMPLATE = _PACKAGE / "template" if (_PACKAGE / "template").is_dir() else _PACKAGE.parents[1]
PATTERNS = (
    "Snakefile",
    "workflow/rules/*.smk",
    "workflow/scripts/*.py",
    "workflow/report/*.rst",
    "profiles/*/config.yaml",
    "envs/divnorm.yaml",
    "envs/lock.txt",
    *(f"config/{name}.yaml" for name in BUILT_IN),
    "config/examples/*.yaml",
    "config/schema.json",
    "config/settings.md",
)
FOR_THE_USER = "README.md", "config/local.yaml"  # written once, and theirs from then on


def lay_out(folder: Path, *, upgrade: bool = False) -> list[Path]:
    """Loses nothing. Files that are in the way stop it, or in an upgrade are copied aside. Returns those copies."""
    if upgrade and not (folder / "Snakefile").exists():
        raise UserError(
            f"There is no Snakefile in {folder.absolute()} to upgrade. Leave out --upgrade to start a new workflow."
        )
    texts = {
        path.relative_to(TEMPLATE): path.read_text(encoding="utf-8")
        for pattern in PATTERNS
        for path in TEMPLATE.glob(pattern)
    }
    link = folder / "slurm"  # where `--profile slurm` looks
    taken = [
        name
        for name, text in texts.items()
        if (folder / name).exists() and (folder / name).read_bytes() != text.encode()
    ]
    if link.exists() and not link.is_symlink() and not upgrade:
        raise UserError(f"{link} exists and is not divnorm's own. Nothing was written; use an empty folder.")
    if taken and not upgrade:
        raise UserError(
            f"{folder / taken[0]} exists and is not this release's. Nothing was written. Add --upgrade to replace it "
            "and keep a copy, or use an empty folder."
        )
    aside = folder / time.strftime("before-upgrade-%Y-%m-%d-%H%M%S")
    for name in taken:
        (aside / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / name, aside / name)
    for name, text in texts.items():
        write_if_changed(folder / name, text)
    for path in (folder / name for name in FOR_THE_USER if not (folder / name).exists()):
        write_text(path, (_PACKAGE / "cli/new_folder" / path.name).read_text(encoding="utf-8"))
    if not os.path.lexists(link):
        link.symlink_to("profiles/slurm")
    return [aside / name for name in taken]
