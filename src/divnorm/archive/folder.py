"""The files of an archive besides its results: the workflow, the settings and the README."""

import io
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from divnorm.errors import UserError
from divnorm.files import write_text
from divnorm.results.plan import Plan
from divnorm.results.version import made_by
from divnorm.spec.load import ARCHIVED, BUILT_IN, load_study
from divnorm.spec.site import Site
from divnorm.spec.study import Study
from divnorm.workflow import stimuli
from divnorm.workflow.inputs import MATPLOTLIBRC

PACKAGE = Path(__file__).parents[1]
_OF_THE_WORKFLOW = (
    "Snakefile",
    "workflow/**/*",
    "envs/divnorm.yaml",
    "envs/lock.txt",
    *(f"config/{name}.yaml" for name in BUILT_IN),
    "config/examples/*.yaml",
    "config/schema.json",
    "config/settings.md",
    "profiles/default/config.yaml",
    "profiles/slurm/config.yaml",
)
_OF_A_CHECKOUT = "pyproject.toml", "LICENSE", "src/divnorm/**/*"
_PRIVATE_SETTINGS = "sources", "downloads", "data_dir", "results_dir", "node_dir", "slurm"
# The options that our profiles set. Any other option was added for the site, and may name an account or a folder.
_PROFILE_OPTIONS = {
    "default": ("cores", "rerun-incomplete", "keep-going", "scheduler"),
    "slurm": (
        *("executor", "cluster-generic-submit-cmd", "cluster-generic-status-cmd", "cluster-generic-cancel-cmd"),
        *("seconds-between-status-checks", "jobs", "local-cores", "retries", "latency-wait", "group-components"),
        *("jobname", "set-resource-scopes"),
    ),
}


def workflow_files(root: Path) -> dict[Path, Path]:
    """By their place in the archive. A checkout of divnorm goes along, since the user may have edited the package."""
    checkout = PACKAGE.parents[1]
    found = _matching(root, _OF_THE_WORKFLOW)
    found |= _matching(checkout, _OF_A_CHECKOUT) if checkout / "src/divnorm" == PACKAGE else {}
    return found | ({MATPLOTLIBRC: MATPLOTLIBRC} if MATPLOTLIBRC.exists() else {})


def _matching(folder: Path, patterns: tuple[str, ...]) -> dict[Path, Path]:
    files = {file.relative_to(folder): file for pattern in patterns for file in folder.glob(pattern) if file.is_file()}
    return {
        name: file
        for name, file in files.items()
        if not any(part.startswith((".", "__pycache__")) for part in name.parts)
        and name.parts[:2] != ("workflow", "profiles")
    }


def copy_files(files: Mapping[Path, Path], folder: Path) -> None:
    """The settings and the profiles lose what belongs to the site."""
    for name, file in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.parts[0] not in ("config", "profiles") or name.suffix != ".yaml":
            shutil.copy(file, folder / name)
            continue
        settings = YAML(typ="safe", pure=True).load(file) or {}
        options = _PROFILE_OPTIONS.get(name.parent.name, ()) if name.parts[0] == "profiles" else None
        kept = [key for key in settings if (key not in _PRIVATE_SETTINGS if options is None else key in options)]
        if options is None and len(kept) == len(settings):
            shutil.copy(file, folder / name)
        else:
            write_text(folder / name, _as_yaml({key: settings[key] for key in kept}))


def write_study(plan: Plan, folder: Path) -> None:
    """One file stands for all of the study's files and its command line. It is the folder's default study."""
    config = folder / "config"
    wanted = _science(plan.study)
    settings = {"name": plan.study.name, **_changes(_science(load_study(config, (), {"study": "paper"})), wanted)}
    settings["device"] = "auto"
    if identity := stimuli.own_identity(plan):
        write_text(config / stimuli.STAND_IN, identity)
        settings["sources"] = {stimuli.NAME: f"config/{stimuli.STAND_IN}"}
    heading = "# The archived study: all that its files and its command line changed in the paper's settings.\n"
    write_text(config / f"{ARCHIVED}.yaml", heading + _as_yaml(settings))
    if unlike := _changes(_science(load_study(config)), wanted):
        raise UserError(f"The setting {next(iter(unlike))} cannot be written to a file as it is. Please report this.")


def _science(study: Study) -> dict[str, Any]:
    return study.model_dump(mode="json", exclude=set(Site.model_fields))


def _changes(old: dict[str, Any], new: dict[str, Any], whole: bool = False) -> dict[str, Any]:
    """An entry of `models` replaces the one of its name, so it is given `whole`."""
    changed = {key: value for key, value in new.items() if key not in old or old[key] != value}
    for key, value in changed.items():
        if not whole and isinstance(value, dict) and isinstance(old.get(key), dict):
            changed[key] = _changes(old[key], value, whole=key == "models")
    return changed


def _as_yaml(settings: dict[str, Any]) -> str:
    def quoted(value: Any) -> Any:
        """Or a user's own setting "no" would be read as false."""
        if isinstance(value, dict):
            return {key: quoted(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(quoted, value))
        return DoubleQuotedScalarString(value) if isinstance(value, str) else value

    yaml, text = YAML(pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = None, 120
    yaml.representer.add_representer(type(None), lambda to, _: to.represent_scalar("tag:yaml.org,2002:null", "null"))
    yaml.dump(quoted(settings), text)
    return text.getvalue()


def write_readme(study: Study, folder: Path, libraries: list[str], *, weights: bool) -> None:
    from jinja2 import Template

    template = Template(Path(__file__).with_name("README.md.jinja").read_text(encoding="utf-8"), trim_blocks=True)
    has_package = (folder / "pyproject.toml").exists()
    text = template.render(name=study.name, libraries=libraries, weights=weights, has_package=has_package, **made_by())
    write_text(folder / "README.md", text + "\n")
