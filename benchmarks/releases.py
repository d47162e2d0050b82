"""Time whole profiles on this checkout and on an earlier commit, each from an empty directory.

    python benchmarks/releases.py [--commit 726fe51] [--keep DIR] tiny demo

Both use the installed libraries, and Whisper is downloaded beforehand. Keep the machine idle meanwhile.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import PROJECT, describe_hardware, time_call


def time_command(checkout, directory, *arguments, check=True):
    directory.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, "-m", "saltlib", *arguments]
    _, seconds = time_call(
        subprocess.run, command, cwd=directory, env=environment, check=check, capture_output=True
    )
    return seconds


def count_hypotheses(directory):
    return sum(len(json.loads(file.read_bytes())["heard"]) for file in directory.glob("runs/**/heard-*.json"))


def main(arguments, temporary_directory):
    earlier_checkout = temporary_directory / "code"
    earlier_checkout.mkdir()
    archive = subprocess.check_output(["git", "archive", arguments.commit], cwd=PROJECT)
    subprocess.run(["tar", "-x"], input=archive, cwd=earlier_checkout, check=True)
    checkouts = {"today": PROJECT, arguments.commit: earlier_checkout}
    output_directory = (arguments.keep or temporary_directory).absolute()
    print(describe_hardware())
    for label, checkout in checkouts.items():
        time_command(checkout, output_directory, "--help")  # which compiles its modules
        seconds = time_command(
            checkout, output_directory, "run", "tiny", "--set", "trainng.steps=1", check=False
        )
        print(f"{label} rejects a mistyped setting in {seconds:.1f} s")
    for profile in arguments.profiles:
        for label, checkout in checkouts.items():
            directory = output_directory / f"{profile}-{label}"
            cold_seconds, cached_seconds = (
                time_command(checkout, directory, "run", profile) for _ in range(2)
            )
            hypothesis_count = count_hypotheses(directory)
            print(
                f"{profile} by {label}: {cold_seconds:.0f} s, {hypothesis_count} clips judged; "
                f"again {cached_seconds:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profiles", nargs="+")
    parser.add_argument("--commit", default="726fe51", help="by default, release 0.1.0")
    parser.add_argument("--keep", type=Path, help="a new directory for the runs")
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
