"""List a profile's jobs for a cluster: one command per line, each for one arm and seed."""

import argparse
import json
import shlex

from saltlib.commands.arguments import add_profile_arguments, parse_overrides
from saltlib.errors import SaltError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_profile_arguments(parser, "params/")


def run(arguments: argparse.Namespace) -> None:
    from saltlib.experiment.profile import load_profile

    profile = load_profile(arguments.profile, parse_overrides(arguments))
    out_option = ["--out", str(arguments.out)] if arguments.out else []
    set_option = ["--set", *map(_to_single_line, arguments.set)] if arguments.set else []
    for arm in profile.arms:
        for seed in arm.seeds or profile.seeds:
            run_options = ["--arm", arm.name, "--seed", str(seed)]
            print(shlex.join(["saltlib", "run", arguments.profile, *run_options, *out_option, *set_option]))


def _to_single_line(assignment: str) -> str:
    """Return a KEY=VALUE assignment that has the same meaning and no line break."""
    if assignment.splitlines() == [assignment]:
        return assignment
    overrides = parse_overrides(argparse.Namespace(set=[assignment]))
    [(key, value)] = overrides.items()
    line = f"{key}={json.dumps(value, default=str)}"
    # A path or a speaker is not parsed as YAML, so it cannot be escaped.
    if isinstance(value, str) and parse_overrides(argparse.Namespace(set=[line])) != overrides:
        raise SaltError(f"--set {assignment!r} has a line break, and a job must be one line; remove it")
    return line
