"""`divnorm init`: laying the workflow into a folder."""

from pathlib import Path

from divnorm.errors import UserError
from divnorm.files import write_text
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
    *(f"config/{name}.yaml" for name in BUILT_IN),
    "config/examples/*.yaml",
    "config/schema.json",
    "config/settings.md",
)


def lay_out(folder: Path) -> None:
    """Never overwrites: if any file is in the way, nothing is written."""
    texts = {
        folder / path.relative_to(TEMPLATE): path.read_text(encoding="utf-8")
        for pattern in PATTERNS
        for path in TEMPLATE.glob(pattern)
    }
    link = folder / "slurm"  # where `--profile slurm` looks
    taken = [path for path, text in texts.items() if path.exists() and path.read_bytes() != text.encode()]
    taken += [link] if link.exists() and not link.is_symlink() else []
    if taken:
        raise UserError(f"{taken[0]} exists and is not divnorm's own. Nothing was written; use an empty folder.")
    for path, text in texts.items():
        if not path.exists():
            write_text(path, text)
    if not link.is_symlink():
        link.symlink_to("profiles/slurm")
