"""Copy the notebooks, profiles and manual into a directory, for editing."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, nargs="?", default=Path(), help="by default, the current one")


def run(arguments: argparse.Namespace) -> None:
    from saltlib.shipped_files import copy_shipped_files

    copied, existing = copy_shipped_files(arguments.directory)
    note = f"; {len(existing)} were there already, and are unchanged" if existing else ""
    print(f"Copied {len(copied)} files into {arguments.directory.resolve()}{note}.")
    print("From that directory, run `jupyter lab` or `saltlib run demo`.")
