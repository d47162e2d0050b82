"""Lower bounds on the accuracy on the gold files. `benchmarks/front_end.py` reports the exact values."""

import re
from pathlib import Path

import pytest

from saltlib import cer, normalize, pronounce

BENCHMARK_DIRECTORY = Path(__file__).parents[2] / "benchmarks"


def read_rows(path):
    return [line.split("\t") for line in path.read_text("utf-8").splitlines()[1:]]


def extract_syllables(text):
    return re.sub("[^가-힣]", "", text)


def is_correct(function_name, raw_text, accepted):
    if function_name == "cer":
        reference, hypothesis = raw_text.split(" || ")
        return (cer([reference], [hypothesis]) > 0) == (accepted == "1")
    output = {"normalize": normalize, "pronounce": pronounce}[function_name](raw_text)
    return extract_syllables(output) in map(extract_syllables, accepted.split("|"))


def find_failures(path):
    return [row for row in read_rows(path) if not is_correct(*row[-3:])]


@pytest.mark.parametrize(
    ("name", "function_name", "min_accuracy"),
    [
        ("standard", "pronounce", 0.99),
        pytest.param("wiktionary", "pronounce", 0.975, marks=pytest.mark.slow),
        ("kss_normalisation", "normalize", 0.98),
    ],
)
def test_front_end_meets_minimum_accuracy(real_data, name, function_name, min_accuracy):
    rows = read_rows(real_data / "pronunciation" / f"{name}.tsv")
    assert sum(is_correct(function_name, *row[-2:]) for row in rows) / len(rows) >= min_accuracy


@pytest.mark.parametrize("name", ["known_faults", "running_text_faults", "number_context_faults"])
def test_front_end_passes_reported_faults(real_data, name):
    assert find_failures(real_data / "pronunciation" / f"{name}.tsv") == []


@pytest.mark.parametrize("name", ["running_text", "number_context"])
def test_front_end_passes_regression_cases(name):
    assert find_failures(BENCHMARK_DIRECTORY / f"{name}.tsv") == []
