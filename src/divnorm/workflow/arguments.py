"""What the default profile calls, before Snakemake reads its command line. Folders made by `divnorm init` do too."""

import sys
from argparse import ArgumentParser
from pathlib import Path

from divnorm.errors import UserError
from divnorm.spec.yaml_file import read_arguments, read_study_file, read_yaml


def check_arguments() -> None:
    """Names the file, the line or the setting that Snakemake would fail on."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="*", type=Path, default=[])
    parser.add_argument("--config", "-C", nargs="*", default=[])
    given = parser.parse_known_args()[0]
    try:
        read_arguments(given.config)
        for number, path in enumerate(given.configfile):
            (read_yaml if number else read_study_file)(path)
    except UserError as error:
        sys.exit(f"Error: {error}")
