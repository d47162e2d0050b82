"""Redraw the figures and LaTeX tables of a results directory from its CSV files alone."""

import argparse
from pathlib import Path

from saltlib.errors import SaltError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directories", type=Path, nargs="+", metavar="DIR", help="such as figures/demo")
    parser.add_argument("--no-verify", action="store_true", help="accept tables that were edited by hand")
    parser.add_argument(
        "--paper",
        type=Path,
        metavar="OUT",
        help="write to OUT/NAME at print size, without titles or captions",
    )
    parser.add_argument(
        "--width", type=float, metavar="INCHES", help="of a column, for --paper; by default, 3.3"
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.width is not None and not arguments.paper:
        raise SaltError("--width goes with --paper")

    from saltlib.study.report import COLUMN_INCHES, export_for_paper, redraw_figures

    for directory in arguments.directories:
        if arguments.paper:
            output_directory = arguments.paper / directory.resolve().name
            width = COLUMN_INCHES if arguments.width is None else arguments.width
            written = export_for_paper(directory, output_directory, width, not arguments.no_verify)
        else:
            output_directory = directory
            written = redraw_figures(directory, not arguments.no_verify)
        table_count = sum(name.endswith(".tex") for name in written)
        skipped = sorted(path.name for path in directory.glob("*.png") if path.name not in written)
        note = f"; only their notebook can draw {', '.join(skipped)}" if skipped else ""
        counts = f"{len(written) - table_count} figures and {table_count} LaTeX tables"
        print(f"{output_directory}: drew {counts}{note}")
