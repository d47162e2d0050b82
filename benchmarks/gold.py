"""Helpers shared by the front end's benchmarks. The gold files that they read are not distributed."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path


def add_data_argument(parser):
    """Add the optional positional argument `data`, the directory of the gold files."""
    default = os.environ.get("SALT_TEST_DATA", str(Path(__file__).parents[2] / "shared" / "data"))
    parser.add_argument("data", nargs="?", type=_parse_data_directory, default=default)


def _parse_data_directory(argument):
    if not (Path(argument) / "kss" / "transcript.v.1.4.txt").is_file():
        raise argparse.ArgumentTypeError(f"{argument} has no kss/transcript.v.1.4.txt")
    return Path(argument)


def read_rows(path):
    """Return the rows of a TSV file, without its header."""
    return [line.split("\t") for line in path.read_text("utf-8").splitlines()[1:]]


def _strip_punctuation(text):
    return re.sub(r"[\W_]", "", text)


def is_correct(output, accepted):
    """Return whether `output` equals a `|`-separated form of `accepted`, ignoring spaces and punctuation."""
    return _strip_punctuation(output) in map(_strip_punctuation, accepted.split("|"))


def load_kss_sentences(data_directory):
    """Return the raw text of every KSS utterance."""
    rows = (data_directory / "kss" / "transcript.v.1.4.txt").read_text("utf-8").splitlines()
    return [row.split("|")[1] for row in rows]


def measure_cpu_seconds(convert, texts):
    """Return the CPU time that `convert` takes for all of `texts`."""
    start = time.process_time()
    for text in texts:
        convert(text)
    return time.process_time() - start


def measure_startup_time(code):
    """Return the median wall-clock and CPU time of a new interpreter that runs `code`, formatted."""
    wall_seconds = []
    cpu_seconds = []
    for _ in range(5):
        wall_start = time.perf_counter()
        cpu_start = _get_child_cpu_seconds()
        subprocess.run([sys.executable, "-c", code], check=True)
        wall_seconds.append(time.perf_counter() - wall_start)
        cpu_seconds.append(_get_child_cpu_seconds() - cpu_start)
    return f"{statistics.median(wall_seconds):.2f} s, {statistics.median(cpu_seconds):.2f} s of CPU"


def _get_child_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system
