"""A hash of what a module's code does, which Snakemake cannot see by itself."""

import ast
import hashlib
import sys
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from divnorm.errors import UserError

_PACKAGE_PARENT = str(Path(__file__).parents[2])
# Measurements import these, but no measured number depends on them. Rewording an error must not cost hours.
_NO_EFFECT = (
    "divnorm.config.",
    "divnorm.data.augment",
    "divnorm.data.catalog",
    "divnorm.data.cuts",
    "divnorm.errors",
    "divnorm.files",
    "divnorm.train.gpu_locks",
    "divnorm.train.recipe",
)


@cache
def code_hash(*modules: str) -> str:
    """Covers the modules and, transitively, what they import from their own package or from beside them.

    Comments, docstrings and layout do not count, and a package's re-exports are not followed. Nothing is imported.
    """
    digests: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        if (module := waiting.pop()) not in digests:
            digests[module], imported = _read(module)
            waiting += imported
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:16]


@cache
def own_code_hash(norms: tuple[str, ...]) -> str | None:
    """Of the normalizations that a user wrote, rather than took from a library. None if there are none."""
    modules = [norm.partition(":")[0] if ":" in norm else norm.rpartition(".")[0] for norm in norms]
    own = [
        module for module in modules if module and (path := source_file(module)) and "site-packages" not in path.parts
    ]
    return code_hash(*own) if own else None


@cache
def source_file(module: str) -> Path | None:
    search: list[str] | None = (
        [_PACKAGE_PARENT] if module.partition(".")[0] == "divnorm" else [str(Path.cwd()), *sys.path]
    )
    spec = None
    for part in module.split("."):
        if not search or not (spec := PathFinder.find_spec(part, search)):
            return None
        search = list(getattr(spec.submodule_search_locations, "_path", spec.submodule_search_locations) or [])
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


@cache
def _read(module: str) -> tuple[str, list[str]]:
    path = source_file(module)
    if path is None:
        raise UserError(f"Cannot find the Python module {module!r} in the working folder or on Python's path.")
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}.") from error
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    imported = [name for name in _imports(tree, package) if _is_followed(name, module, path)]
    return hashlib.sha256(repr(_essence(tree)).encode()).hexdigest(), imported


def _imports(tree: ast.AST, package: str) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            base = ".".join(filter(None, [*parents, node.module]))
            names |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
    return names


def _is_followed(name: str, importer: str, importer_path: Path) -> bool:
    top, own_top = name.partition(".")[0], importer.partition(".")[0]
    if name.startswith(_NO_EFFECT) or (top != own_top and own_top == "divnorm"):
        return False
    path = source_file(name) if name else None
    if path is None or (path.name == "__init__.py" and top == "divnorm"):
        return False
    # A user's module may lean on this package and on its neighbours, but libraries are not theirs.
    beside = importer_path.parent in (path.parent, path.parent.parent) and "site-packages" not in path.parts
    return top in (own_top, "divnorm") or beside


def _essence(node: object) -> object:
    """The syntax tree without bare strings. Empty fields are left out, since new Python versions add them."""
    if isinstance(node, list):
        return [_essence(item) for item in node if not _is_bare_string(item)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        fields = ((name, _essence(value)) for name, value in ast.iter_fields(node))
        return type(node).__name__, [(name, value) for name, value in fields if value not in (None, [])]
    return node


def _is_bare_string(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
