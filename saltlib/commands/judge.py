"""Evaluate directories of audio from any systems, and print each one's error rates as CSV."""

import argparse
import sys
import unicodedata
from pathlib import Path

from saltlib.commands.arguments import add_set_argument, parse_overrides
from saltlib.errors import SaltError


def add_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "texts", nargs="?", metavar="TEXTS", help="a transcript in any corpus format, or its directory"
    )
    command.add_argument("systems", nargs="+", metavar="NAME=DIR", help="audio named by the transcript's ids")
    command.add_argument("--out", type=Path, metavar="DIR", help="the output directory; by default, judged/")
    command.add_argument("--recordings", type=Path, metavar="DIR", help="audio for speaker similarity")
    command.add_argument("--listening-test", action="store_true", help="also build a page for listeners")
    command.add_argument(
        "--page-only", action="store_true", help="only build that page, which needs no model and no TEXTS"
    )
    add_set_argument(command, "judge.model=turbo")


def run(arguments: argparse.Namespace) -> None:
    from saltlib.settings import apply_overrides

    texts = arguments.texts
    if texts and "=" in texts and not Path(texts).expanduser().exists():  # TEXTS was omitted
        arguments.systems.insert(0, texts)
        texts = None
    systems = _parse_systems(arguments.systems)
    if texts is None and not arguments.page_only:
        raise SaltError("TEXTS is missing; give a transcript before the systems, or use --page-only")
    defaults = {"workers": None, "recordings": arguments.recordings}
    settings = apply_overrides(defaults, parse_overrides(arguments))
    for name in {"texts", "systems", "listening_test"} & set(settings):
        raise SaltError(f"{name} is an argument, not a setting; see saltlib judge --help")

    from saltlib.study.comparison import build_listening_page, judge  # slow to import
    from saltlib.study.html_report import REPORT_FILENAME
    from saltlib.tables import to_csv_text

    if arguments.page_only:
        test = build_listening_page(texts, systems, **settings)
    else:
        result = judge(texts, systems, listening_test=arguments.listening_test, **settings)
        print(to_csv_text(result.rates), end="", flush=True)
        print(*result.findings, f"Tables and figures are in {result.out}", sep="\n", file=sys.stderr)
        print(f"Report: {result.out / REPORT_FILENAME}", file=sys.stderr)
        if result.listening_test is None:
            return
        test = result.listening_test
    print(f"Zip or host {test.page}, put the responses in {test.ratings},", file=sys.stderr)
    print(f"and analyze them with: saltlib mos {test.ratings}", file=sys.stderr)
    print(f"To show consent text, save it as {test.consent} and run this again.", file=sys.stderr)


def _parse_systems(assignments: list[str]) -> dict[str, str]:
    systems = {}
    for assignment in assignments:
        name, _, directory = assignment.partition("=")
        if not directory:
            raise SaltError(f"a system must be NAME=DIR, such as mine=wavs, not {assignment!r}")
        name = unicodedata.normalize("NFC", name)
        if name in systems:
            raise SaltError(f"two systems are named {name}")
        systems[name] = directory
    return systems
