"""Show every step from raw text to tokens."""

import argparse

from saltlib.commands.arguments import SCHEME_HELP, add_front_end_arguments, resolve_schemes
from saltlib.text import explain


def add_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("text")
    command.add_argument("--scheme", default="salt-n", help=SCHEME_HELP)
    add_front_end_arguments(command)


def run(arguments: argparse.Namespace) -> None:
    schemes, g2p, lexicon = resolve_schemes(arguments, [arguments.scheme])
    print(explain(arguments.text, schemes[arguments.scheme], g2p, lexicon))
