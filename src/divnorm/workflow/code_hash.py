"""A hash of what some code computes, which Snakemake cannot see by itself."""

import ast
import hashlib
import sys
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from divnorm.errors import UserError
from divnorm.files import short_hash
from divnorm.results.measurement import file_name
from divnorm.spec.study import Study

_PACKAGE_PARENT = str(Path(__file__).parents[2])
# Our modules and packages that are in no hash, each with why an edit of it cannot change a number unseen.
NOT_HASHED = {
    "errors files": "They only report errors and write files whole.",
    "workflow train.stopping": "They only start jobs. What they give a job is among its rule's params.",
    "spec": "Settings reach a job as values, which are recorded.",
    "nn networks": "Each run holds a probe of its layers, which is compared with today's.",
    "hardware gpu_locks": "They choose where and on which path a network runs, which changes only the rounding.",
    "results.record results.measurement results.manifest results.output results.inputs results.plan results.listing "
    "results.version results.layer_probe measure.checkpoint": "They only find stored files and check them.",
}
_HASHED_ALL_THE_SAME = "divnorm.spec.families", "divnorm.spec.published"
# Any measurement is called, shown images and stored by these, whether it imports them or not.
AROUND_A_MEASUREMENT = "divnorm.measure.execute", "divnorm.measure.network", "divnorm.data.images"
PROBED_NETWORKS = tuple(f"divnorm.networks.{name}" for name in ("alexnet", "insertion", "other_networks", "streamline"))
# The figures and the claims know these measurements by name.
BUILT_IN_FUNCTIONS = {
    name: f"divnorm.measure.{name}:measure"
    for names in (
        ("filters", "radial_power", "circular_variance", "correlation", "correlation_by_filter"),
        ("gini", "activity", "shape_bias", "attacks", "accuracy", "corruptions", "pool", "gratings"),
    )
    for name in names
} | {
    "manifolds_relu": "divnorm.measure.mean_field:at_relus",
    "manifolds_other": "divnorm.measure.mean_field:at_other_operations",
    "manifolds_simulated": "divnorm.measure.simulation:measure",
}
_IGNORED_FIELDS = ("annotation", "returns", "msg")


class Code(NamedTuple):
    """A function by its import path, and further modules that its results depend on. A rule's `params` can hold it."""

    function: str
    modules: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Code":
        function, *modules, _ = text.split()
        return cls(function, tuple(modules))

    @property
    def hash(self) -> str:
        return code_hash(self.function.partition(":")[0], *self.modules)

    def __str__(self) -> str:
        return " ".join([self.function, *self.modules, self.hash])


class Measurement(NamedTuple):
    code: Code
    settings: dict[str, Any]
    file: str  # in a run's folder. The settings are in its name, so studies cannot mix theirs up.

    @classmethod
    def of(cls, study: Study, name: str, code: str, settings: dict[str, Any]) -> "Measurement":
        """From its rule's params."""
        function, modules = Code.parse(code)
        if BUILT_IN_FUNCTIONS.get(name, function) != function:
            raise UserError(
                f"The rule of the built-in measurement {name} calls {function}, whose numbers the figures and claims "
                f"would present as those of {name}. Put {BUILT_IN_FUNCTIONS[name]} back, and give your function a name "
                f'of its own in the study: `measurements: {{mine: {{function: "{function}"}}}}`.'
            )
        key = short_hash([function, settings] if name in study.measurements else settings)
        return cls(Code(function, (*modules, *AROUND_A_MEASUREMENT)), settings, file_name(name, key))


def code_of(function: str, *modules: str) -> Any:
    """For a rule's `params`. It is a function, so that only the rules that are asked for pay for the hashing."""
    return lambda _wildcards: str(Code(function, modules))


@cache
def code_hash(*modules: str) -> str:
    """Covers the modules and, transitively, what they import from their own package or from beside them.

    Comments, docstrings, annotations, layout, the wording of errors and the names of our modules do not count.
    Nothing is imported.
    """
    return hashlib.sha256(repr(sorted(_read(module)[0] for module in closure(*modules))).encode()).hexdigest()[:16]


def closure(*modules: str) -> set[str]:
    found, waiting = set(), list(modules)
    while waiting:
        if (module := waiting.pop()) not in found:
            found.add(module)
            waiting += _read(module)[1]
    return found


@cache
def own_code_hash(paths: tuple[str, ...]) -> str | None:
    """Of the layers and networks that a user wrote, rather than took from a library. None if there are none."""
    modules = [path.partition(":")[0] if ":" in path else path.rpartition(".")[0] for path in paths]
    own = [
        module for module in modules if module and (path := source_file(module)) and "site-packages" not in path.parts
    ]
    return code_hash(*own) if own else None


def built_in_layers_hash() -> str:
    """It only says when to probe our layers and networks again. The probe does not run the fused kernels."""
    layers = [f"divnorm.nn.{path.stem}" for path in Path(_PACKAGE_PARENT, "divnorm/nn").glob("[!_.]*.py")]
    return code_hash(*layers, *PROBED_NETWORKS)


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
    imported = [name for name in imports_in(tree, package) if _is_followed(name, module, path)]
    if module.startswith("divnorm."):
        tree = _WithoutOurImports().visit(tree)
    template = path.with_suffix(".html")
    content = repr(_essence(tree)).encode() + (template.read_bytes() if template.exists() else b"")
    return hashlib.sha256(content).hexdigest(), imported


class _WithoutOurImports(ast.NodeTransformer):
    """What they bring in is hashed anyway, so moving a module changes no hash."""

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.ImportFrom | None:
        is_ours = (node.module or "").startswith("divnorm") and not any(alias.asname for alias in node.names)
        return None if is_ours else node


def is_hashed(module: str) -> bool:
    """Of one of ours."""
    exempt = tuple(f"divnorm.{name}." for names in NOT_HASHED for name in names.split())
    return module.startswith("divnorm.") and (module in _HASHED_ALL_THE_SAME or not f"{module}.".startswith(exempt))


def imports_in(tree: ast.AST, package: str) -> set[str]:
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
    if "divnorm" in (top, own_top) and not is_hashed(name):
        return False
    path = source_file(name) if name else None
    if path is None or (path.name == "__init__.py" and top == "divnorm"):
        return False
    # A user's module may lean on this package and on its neighbours, but libraries are not theirs.
    beside = importer_path.parent in (path.parent, path.parent.parent) and "site-packages" not in path.parts
    return top in (own_top, "divnorm") or beside


def _essence(node: object) -> object:
    """The syntax tree, less what computes nothing. Empty fields are left out, since new Python versions add them."""
    if isinstance(node, list):
        return [_essence(item) for item in node if not _is_bare_string(item)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
        return "Raise", _essence(node.exc.func)
    if isinstance(node, ast.AST):
        fields = ((name, _essence(value)) for name, value in ast.iter_fields(node) if name not in _IGNORED_FIELDS)
        return type(node).__name__, [(name, value) for name, value in fields if value not in (None, [])]
    return node


def _is_bare_string(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
