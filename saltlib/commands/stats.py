"""Print each scheme's token statistics as CSV."""

import argparse
import sys

from saltlib.commands.arguments import CORPUS_HELP, SCHEME_HELP, add_front_end_arguments, load_corpus_text
from saltlib.text.schemes import PAPER_SCHEMES


def add_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("corpus", help=CORPUS_HELP)
    help_text = f"{SCHEME_HELP}; by default the paper's"
    command.add_argument("--scheme", action="extend", nargs="+", default=[], help=help_text)
    command.add_argument("--profile", help="a profile whose arms --scheme can name; by default all of them")
    add_front_end_arguments(command)


def run(arguments: argparse.Namespace) -> None:
    from saltlib.tables import escape_formula

    default_specs = [] if arguments.profile else list(PAPER_SCHEMES)
    table = load_corpus_text(arguments, arguments.scheme or default_specs).compute_balance([1])
    table = table.drop(columns="n").map(escape_formula)
    table.to_csv(sys.stdout, index=False, float_format="%.4f", lineterminator="\n")
