"""Finding the user's modules, rule files and scripts. Nothing is imported."""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from divnorm.results.plan import Plan
from divnorm.workflow.code_hash import imports_in, source_file

_SCRIPT = re.compile(r"[\w./-]+\.(?:smk|py|R|Rmd|jl|rs|sh|ipynb|rst)\b")
_IMPORT = re.compile(r"^\s*(?:from\s+([\w.]+)\s+)?import\s+\(?([\w.,\s]+?)\)?\s*(?:#.*)?$", re.MULTILINE)


class OwnCode(NamedTuple):
    files: dict[Path, Path]  # by their place in the archive
    libraries: list[str]  # what they import besides


def own_code(plan: Plan, root: Path) -> OwnCode:
    """Those that the study or the rules in `root` name, and what these import from beside them or from PYTHONPATH.

    A module goes to the top of the archive, where it is found without PYTHONPATH.
    """
    scripts = _scripts(root)
    texts = [_without_comments(file) for file in scripts if file.suffix in ("", ".smk", ".py")]
    named = {module for path in [*_paths_in_study(plan), *_paths_in_rules(texts)] if _home(module := _module(path))}
    homes = {Path.cwd(), root, *map(_home, named), *_own_folders_on_the_path()}
    files = {file.relative_to(root): file for file in scripts}
    waiting, seen, libraries = [*named, *_imports_in_rules(texts)], set(), set()
    while waiting:
        if not (module := waiting.pop()) or module in seen:
            continue
        seen.add(module)
        waiting.append(module.rpartition(".")[0])
        if (home := _home(module)) and home in homes and (file := source_file(module)):
            files |= {each.relative_to(home): each for each in (file, file.with_suffix(".html")) if each.exists()}
            package = module if file.name == "__init__.py" else module.rpartition(".")[0]
            waiting += imports_in(ast.parse(file.read_bytes()), package)
        elif "." not in module and module not in (*sys.stdlib_module_names, "divnorm", "snakemake"):
            libraries.add(module)
    return OwnCode(files, sorted(libraries - {name.parts[0] for name in files}))


def _own_folders_on_the_path() -> list[Path]:
    """Not those into which pip has installed libraries."""
    folders = (Path(each).absolute() for each in os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return [folder for folder in folders if not any(folder.glob("*.dist-info"))]


def _scripts(root: Path) -> set[Path]:
    """The rule files, and the scripts that they name."""
    found: set[Path] = set()
    waiting = [root / "Snakefile"]
    while waiting:
        found.add(file := waiting.pop())
        for name in _SCRIPT.findall(_without_comments(file)) if file.suffix in ("", ".smk") else ():
            places = {Path(os.path.normpath(folder / name)) for folder in (file.parent, root)}
            waiting += [path for path in places - found if path.is_relative_to(root) and path.is_file()]
    return found


def _without_comments(file: Path) -> str:
    return re.sub(r"(?m)(^|\s)#.*", "", file.read_text(encoding="utf-8", errors="replace"))


def _paths_in_study(plan: Plan) -> Iterator[str]:
    study = plan.study
    yield from (own.function for own in study.measurements.values())
    yield from (own.function for own in study.figures.values())
    yield from (source for source in study.pretrained.values() if not source.startswith("timm:"))
    yield from (path for recipe in (run.recipe for run in plan.runs.values()) for path in recipe.imported)


def _paths_in_rules(texts: Iterable[str]) -> Iterator[str]:
    """Any "module:function", and the further modules of `code_of`."""
    for text in texts:
        yield from re.findall(r"""["']([\w.]+:\w+)["']""", text)
        for arguments in re.findall(r"code_of\(([^)]*)\)", text):
            yield from (f"{module}:" for module in re.findall(r"""["']([\w.]+)["']""", arguments))


def _imports_in_rules(texts: Iterable[str]) -> Iterator[str]:
    """A rule file is not Python, so `ast` cannot read it."""
    for package, names in (found for text in texts for found in _IMPORT.findall(text)):
        for name in filter(None, map(str.split, names.split(","))):
            yield f"{package}.{name[0]}" if package else name[0]


def _module(path: str) -> str:
    return path.partition(":")[0] if ":" in path else path.rpartition(".")[0]


def _home(module: str) -> Path | None:
    """The folder that it is imported from. None if it is ours, or is installed as a library."""
    top = module.partition(".")[0]
    if not top or top == "divnorm" or not (file := source_file(module)):
        return None
    if {"site-packages", "dist-packages"} & set(file.parts):
        return None
    return file.parents[module.count(".") + (file.name == "__init__.py")]
