"""The `divnorm` command. Run it in the folder that holds the Snakefile."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from divnorm.config.load import load_study
from divnorm.errors import UserError
from divnorm.workflow.plan import Plan

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True, help=__doc__)
StudyName = Annotated[
    str | None, typer.Argument(help="A study's name or file. Default: that of config/local.yaml, or else paper.")
]


@app.command()
def plan(
    study: StudyName = None,
    time_steps: Annotated[
        bool, typer.Option("--time-steps", help="Time a few steps here to estimate the hours.")
    ] = False,
) -> None:
    """Show the jobs, disk and hours that a study still needs. Exits with 1 if something is missing."""
    from divnorm.commands.plan import show

    if not show(_plan(study), _console(), time_steps=time_steps):
        raise typer.Exit(1)


@app.command()
def status(study: StudyName = None) -> None:
    """Show each run's epoch, accuracy and state, and the runs that no study uses."""
    from divnorm.commands.status import show

    show(_plan(study), _console())


def _plan(study: str | None) -> Plan:
    if not Path("config/paper.yaml").exists():
        raise UserError("There is no config/paper.yaml here. Run divnorm in the folder that holds the Snakefile.")
    loaded = load_study(Path("config"), (), {"study": study}, default="paper")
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


if __name__ == "__main__":
    main()
