"""The `divnorm` command. Run all but `init` and `bench` in the folder that holds the Snakefile."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from divnorm import __version__
from divnorm.errors import UserError
from divnorm.results.listing import RUNS
from divnorm.results.plan import Plan
from divnorm.spec.fields import PARTS
from divnorm.spec.load import load_study
from divnorm.workflow.frozen import ARGUMENTS, as_arguments

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True, help=__doc__)
StudyName = Annotated[
    str | None, typer.Argument(help="A study's name or file. Default: the `study` in config/local.yaml, or else paper.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--config",
        metavar="KEY=VALUE",
        help="Change a setting, as with Snakemake's --config. You can give it several times.",
    ),
]


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"divnorm {__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def init(
    folder: Annotated[
        Path, typer.Argument(help="The folder, which is created if needed. Default: the current one.")
    ] = Path(),
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Replace the files of another release, and keep copies of them.")
    ] = False,
) -> None:
    """Copy the workflow, its profiles and the built-in studies into a folder."""
    from divnorm.cli.init import lay_out

    console = _console()
    if copies := lay_out(folder.expanduser(), upgrade=upgrade):
        console.print(
            "These are copies of the files that were replaced. If you had edited one, carry the edit over:",
            *copies,
            sep="\n  ",
        )
    console.print(f"The workflow is in {folder.expanduser().absolute()}. There, this runs the demo:")
    console.print("  snakemake all_figures --config study=demo")


@app.command()
def doctor(
    study: StudyName = None,
    config: Settings = None,
    slurm: Annotated[
        bool, typer.Option("--slurm", help="Run the checks on a compute node, as a Slurm job, and wait for the result.")
    ] = False,
) -> None:
    """Check the hardware, file systems and sources, and estimate the study's hours. Exits with 1 if a check fails."""
    from divnorm.cli.doctor import examine, examine_on_node

    plan = _plan(study, config)
    if not (examine_on_node(plan, _settings(study, config), _console()) if slurm else examine(plan, _console())):
        raise typer.Exit(1)


@app.command()
def plan(
    study: StudyName = None,
    targets: Annotated[
        list[str] | None, typer.Argument(help="Snakemake's targets, such as fig06. Default: all_figures.")
    ] = None,
    config: Settings = None,
    time_steps: Annotated[
        bool, typer.Option("--time-steps", help="Estimate the hours by timing a few training steps on this machine.")
    ] = False,
) -> None:
    """Show the jobs, disk and hours that a study still needs. Exits with 1 if something is missing."""
    from divnorm.cli.plan import show

    wanted = targets or ["all_figures"]
    if not show(_plan(study, config), wanted, _settings(study, config), _console(), time_steps=time_steps):
        raise typer.Exit(1)


@app.command()
def status(study: StudyName = None, config: Settings = None) -> None:
    """Show each run's epoch, accuracy and state, the time left, and the runs that no study uses."""
    from divnorm.cli.status import show

    show(_plan(study, config), _console())


@app.command()
def graph(
    target: Annotated[str, typer.Argument(help="A Snakemake target, such as fig06 or all_figures.")],
    study: StudyName = None,
    config: Settings = None,
) -> None:
    """Print the graph of a target's jobs, for `dot -Tsvg`. Seeds share a box, which shows how many are done."""
    from divnorm.workflow.graph import folded
    from divnorm.workflow.internals import graph_of_jobs

    _plan(study, config)
    settings = _settings(study, config)
    print(folded(*graph_of_jobs(target, *(["--config", *settings] if settings else []))))


@app.command()
def explain(
    target: Annotated[str, typer.Argument(help="A table or figure, such as fig06; or claims, or report.")],
    study: Annotated[
        str | None, typer.Argument(help="A study's name or file. Default: the study that made this output last.")
    ] = None,
) -> None:
    """List the runs, weights, data, settings and code behind an output. Exits with 1 if it is out of date."""
    from divnorm.cli.explain import show

    plan = _plan(study, announce=False)
    if not show(target, plan.folder, _console(), or_any_beside=not study):
        raise typer.Exit(1)


@app.command()
def compare(
    study: Annotated[str, typer.Argument(help="A study's name or file, or the folder of its outputs.")],
    baseline: Annotated[str, typer.Argument(help="The study whose accuracy is subtracted.")],
    csv: Annotated[Path | None, typer.Option(help="Write the table to this file too.")] = None,
) -> None:
    """Compare each model's accuracy in one study with its accuracy in another, seed by seed. Nothing is trained."""
    from divnorm.cli.compare import show, side_of

    studies = [Path(each) if Path(each, RUNS).is_file() else _plan(each, announce=False) for each in (study, baseline)]
    show(side_of(studies[0]), side_of(studies[1]), _console(), csv)


@app.command()
def prune(
    studies: Annotated[
        list[str] | None, typer.Argument(help="The studies to keep. Default: all that have outputs.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete what is listed. It cannot be undone.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Also delete what a study has used before, and what cannot be made again.")
    ] = False,
) -> None:
    """List the runs and packed data sets that none of these studies needs, and what deleting them would free."""
    from divnorm.cli.prune import prune

    plans = [_plan(study, announce=False) for study in studies] if studies else [_plan(None, announce=False)]
    prune(plans, _console(), named=bool(studies), delete=delete, force=force)


class Benchmark(StrEnum):
    LAYER, STEPS, EPOCH, MANIFOLDS = "layer", "steps", "epoch", "manifolds"
    LOADER, COUNTS, VARIANTS = "loader", "counts", "variants"


class BenchedNetwork(StrEnum):
    CIFAR100, IMAGENET = "cifar100", "imagenet"


class Device(StrEnum):
    AUTO, CPU, CUDA = "auto", "cpu", "cuda"


@app.command()
def bench(
    benchmarks: Annotated[
        list[Benchmark] | None, typer.Argument(help="The benchmarks to run. Default: all, which takes minutes.")
    ] = None,
    network: Annotated[list[BenchedNetwork] | None, typer.Option(help="The network to time. Default: both.")] = None,
    width: Annotated[
        list[float] | None,
        typer.Option(min=0.01, max=8, help="The network's width, where 1 is the paper's. Default: 1 and 0.25."),
    ] = None,
    batch_size: Annotated[int | None, typer.Option(min=2, help="Default: 128; 32 for photographs on a CPU.")] = None,
    device: Device = Device.AUTO,
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads. Default: PyTorch's choice.")] = None,
    repeats: Annotated[int, typer.Option(min=1)] = 5,
    activations: Annotated[
        Path | None, typer.Option(help="Also time these manifolds: a .npy file of shape (classes, images, features).")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    direct: Annotated[
        bool, typer.Option(help="Also time a step with the layer computed as the authors do, which is slow.")
    ] = True,
) -> None:
    """Time the layer, training and the manifold analysis against their baselines. Keep the machine idle."""
    from divnorm.cli.bench import show

    show(
        _console(),
        benchmarks or list(Benchmark),
        [part for part in PARTS if not network or part in network],
        width or [1.0, 0.25],
        batch_size=batch_size,
        device=device.value,
        threads=threads,
        repeats=repeats,
        activations=activations,
        direct=direct,
        as_json=as_json,
    )


def _settings(study: str | None, config: list[str] | None) -> list[str]:
    """As Snakemake's --config takes them."""
    return [*([f"study={study}"] if study else []), *(config or [])]


def _plan(study: str | None, config: list[str] | None = None, *, announce: bool = True) -> Plan:
    if not Path("config/paper.yaml").exists():
        raise UserError("There is no config/paper.yaml here. Run divnorm in the folder that holds the Snakefile.")
    loaded = load_study(Path("config"), (), settings := _settings(study, config))
    os.environ[ARGUMENTS] = as_arguments(loaded, (), settings)
    if announce:
        print(f"Study: {loaded.name}.", file=sys.stderr)
    return Plan(loaded)


def _console() -> Console:
    # Names and messages are text, not markup; in a pipe, lines stay whole.
    return Console(
        markup=False, highlight=False, emoji=False, soft_wrap=True, width=None if sys.stdout.isatty() else 200
    )


def main() -> None:
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
