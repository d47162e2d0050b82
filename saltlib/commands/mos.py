"""Analyze listeners' ratings, and print the results as JSON."""

import argparse
import sys
import unicodedata
from pathlib import Path

from saltlib.errors import SaltError

OUTPUT_TABLES = ("mos.csv", "mos_pairs.csv", "mos_tests.csv", "mos_distribution.csv")


def add_arguments(command: argparse.ArgumentParser) -> None:
    """Add the arguments of `saltlib mos` to `command`."""
    command.add_argument("ratings", type=Path, nargs="+", help="CSV or .xlsx files, or directories of them")
    command.add_argument("--systems", default="", metavar="A,B,...", help="by default, all")
    command.add_argument(
        "--key", type=Path, help="the listening test's key.json, if it is not beside the files"
    )
    command.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="the column that holds the listener, system, utterance or score; or system_pattern=REGEX, "
        "whose group is the system in each audio path",
    )
    command.add_argument(
        "--keep-all", action="store_true", help="keep listeners who failed the page's checks"
    )
    command.add_argument("--figures", type=Path, metavar="DIR", help="also write figures and their tables")


def run(arguments: argparse.Namespace) -> None:
    """Print the JSON report to stdout and the notes to stderr, and save the figures if requested."""
    from saltlib.listening.ratings import read_ratings

    for column in arguments.column:
        if "=" not in column:
            raise SaltError(f"--column takes ROLE=NAME, got {column!r}")
    if arguments.figures:
        _check_output_directory(arguments.figures.resolve(), [path.resolve() for path in arguments.ratings])
    columns = dict(column.split("=", 1) for column in arguments.column)
    ratings = read_ratings(arguments.ratings, arguments.key, columns, screen=not arguments.keep_all)

    from saltlib.listening.analysis import analyze_ratings  # slow to import, so only once the files are read

    systems = [name.strip() for name in unicodedata.normalize("NFC", arguments.systems).split(",")]
    analysis = analyze_ratings(ratings, list(filter(None, systems)))
    print(analysis.describe(), file=sys.stderr)
    print(analysis.to_json(ensure_ascii=str(sys.stdout.encoding).lower() != "utf-8"))
    if arguments.figures:
        from saltlib.study.mos_plots import save_analysis
        from saltlib.study.report import Report
        from saltlib.study.results import ResultsDirectory
        from saltlib.study.style import apply_plot_style

        apply_plot_style()
        save_analysis(Report(ResultsDirectory(arguments.figures), analysis.counts), analysis)


def _check_output_directory(directory: Path, rating_paths: list[Path]) -> None:
    for path in rating_paths:
        if path == directory or (path.parent == directory and path.name.lower() in OUTPUT_TABLES):
            raise SaltError(f"--figures would overwrite or mix with {path}; choose another directory")
