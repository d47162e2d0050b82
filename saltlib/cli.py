"""The `saltlib` command."""

import argparse
import io
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

import saltlib.commands
from saltlib.errors import SaltError

COMMANDS = [file.name for file in pkgutil.iter_modules(saltlib.commands.__path__) if file.name != "arguments"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` and return its exit status."""
    arguments = _build_parser().parse_args(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a locale's encoding, such as CP949, may lack tags like ᶜ
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    try:
        arguments.command(arguments)
    except (SaltError, OSError) as error:
        print(f"saltlib: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("saltlib: interrupted; finished work is kept, and the same command resumes", file=sys.stderr)
        return 130
    return 0


def _build_parser() -> argparse.ArgumentParser:
    description = "A study of tokenizations for Korean text-to-speech."
    parser = argparse.ArgumentParser("saltlib", description=description)
    parser.add_argument("--version", action="version", version=f"saltlib {saltlib.__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"saltlib.commands.{name}")
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(subparser)
        subparser.set_defaults(command=module.run)
    return parser
