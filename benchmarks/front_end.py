"""The front end's accuracy and speed, compared with upstream g2pk2, in one run.

    python benchmarks/front_end.py [DATA] [--stock-sentences N]

DATA contains `pronunciation/`, `kss/` and `emotiontts/`, and defaults to SALT_TEST_DATA or ../shared/data.
Speeds are in CPU time of one process.
"""

import argparse
import contextlib
import io
import platform
import random
import zlib
from collections import Counter
from pathlib import Path

from gold import (
    add_data_argument,
    is_correct,
    load_kss_sentences,
    measure_cpu_seconds,
    measure_startup_time,
    read_rows,
)

from saltlib import cer
from saltlib.text import normalize, pronounce, tokenize
from saltlib.text.g2p import apply_rules, trace_rules
from saltlib.text.g2p.g2pk import import_g2pk2, load_g2pk
from saltlib.text.g2p.rules import TENSED
from saltlib.text.hangul import split_syllable
from saltlib.text.normalization import normalize_readable

# The bit of a row's CRC-32 that assigns it to the held-out half. Bit 0 is the same in every Wiktionary row.
HELD_OUT_BIT = {"wiktionary": 1, "kss_normalisation": 0}
LONG_INPUTS = {
    "sentences": "3명이 꽃잎을 밟고 갔어요. ",
    "no spaces": "국물",
    "digits": "1,",
    "letters": "ab",
}


def load_gold_rows(data_directory, name):
    return read_rows(data_directory / "pronunciation" / f"{name}.tsv")


def is_held_out(name, raw_text):
    return bool(zlib.crc32(raw_text.encode()) >> HELD_OUT_BIT[name] & 1)


def report_accuracy(name, rows, systems):
    splits = {"all": rows}
    if name in HELD_OUT_BIT:
        splits["development"] = [row for row in rows if not is_held_out(name, row[-2])]
        splits["held out"] = [row for row in rows if is_held_out(name, row[-2])]
    outputs = {label: {row[-2]: convert(row[-2]) for row in rows} for label, convert in systems.items()}
    for split, split_rows in splits.items():
        scores = []
        for label in systems:
            correct_count = sum(is_correct(outputs[label][row[-2]], row[-1]) for row in split_rows)
            scores.append(f"{label} {correct_count / len(split_rows):.2%}")
        print(f"{name}, {split} ({len(split_rows)}):", *scores, sep="   ")


def classify_difference(raw_text, accepted):
    """Return the cause of the first onset mismatch: a rule that the gold form lacks, or missing tensing."""
    pronunciation, changes = trace_rules(normalize(raw_text))
    for index, (actual, expected) in enumerate(zip(pronunciation, accepted.split("|")[0], strict=False)):
        actual_onset = split_syllable(actual)[0]
        expected_onset = split_syllable(expected)[0]
        if actual_onset != expected_onset:
            if TENSED.get(actual_onset) == expected_onset:
                return "only the gold form is tense"
            rules = [change.rule for change in changes if change.end == index + 1]
            return f"only we apply {rules[0]}" if rules else "other"
    return "other"


def report_differences(rows):
    causes = Counter(classify_difference(*row) for row in rows if not is_correct(pronounce(row[0]), row[1]))
    summary = "; ".join(f"{count} {cause}" for cause, count in causes.most_common())
    print(f"wiktionary, {causes.total()} differences: {summary}")


def run_case(function_name, raw_text):
    """Return the function's output. For `cer` it is "0" if the hypothesis has no error, and otherwise "1"."""
    if function_name == "cer":
        reference, hypothesis = raw_text.split(" || ")
        return str(int(cer([reference], [hypothesis]) > 0))
    return pronounce(raw_text) if function_name == "pronounce" else normalize_readable(raw_text)


def report_cases(name, rows):
    failures = [
        raw_text
        for _, function_name, raw_text, accepted in rows
        if not is_correct(run_case(function_name, raw_text), accepted)
    ]
    print(f"{name} ({len(rows)}): {1 - len(failures) / len(rows):.2%}", *failures, sep="\n    ")


def report_scripts(speaker_directory):
    """Print the ids of the utterances whose normalized script differs from their transcript."""
    script_paths = sorted((speaker_directory / "script").glob("*.txt"))
    mismatched_ids = []
    for path in script_paths:
        transcript = (speaker_directory / "transcript" / path.name).read_text("utf-8-sig")
        if not is_correct(normalize(path.read_text("utf-8-sig")), normalize(transcript)):
            mismatched_ids.append(path.stem)
    counts = f"{len(mismatched_ids)} of {len(script_paths)}"
    print(f"{speaker_directory.name}: {counts} scripts differ from their transcripts:", *mismatched_ids)


def to_tokens(text):
    return tokenize(text, "salt-n")


def report_speed(sentences, upstream_g2p, sample_size):
    rate = len(sentences) / measure_cpu_seconds(to_tokens, sentences)
    sample = random.Random(0).sample(sentences, min(sample_size or len(sentences), len(sentences)))
    upstream_rate = len(sample) / measure_cpu_seconds(upstream_g2p, sample)
    print(f"text to tokens: {rate:,.0f} sentences/s on {len(sentences):,}")
    print(
        f"stock g2pk2: {upstream_rate:,.1f} sentences/s on {len(sample):,}; ratio {rate / upstream_rate:.0f}"
    )


def report_scaling():
    for name, unit in LONG_INPUTS.items():
        texts = [unit * (length // len(unit)) for length in (2_000, 20_000, 200_000)]
        costs = [f"{1e6 * measure_cpu_seconds(to_tokens, [text]) / len(text):.1f}" for text in texts]
        print(f"µs a character at 2,000, 20,000 and 200,000 characters, {name}:", *costs)


def report_startup_time():
    for sentence in ("3명이 왔어요.", "Alice가 3편을 봤어요."):
        code = f"import saltlib; saltlib.tokenize({sentence!r}, 'salt-n')"
        print(f"start, import and {sentence}", measure_startup_time(code))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_data_argument(parser)
    parser.add_argument("--stock-sentences", type=int, help="time g2pk2 on this many sentences, not on all")
    options = parser.parse_args()
    sentences = load_kss_sentences(options.data)
    with contextlib.redirect_stdout(io.StringIO()):  # g2pk2 prints that MeCab is installed
        upstream_g2p = import_g2pk2().G2p()
    print(f"Python {platform.python_version()} on {platform.machine()}")

    # Speed is measured first, while the caches are cold.
    report_speed(sentences, upstream_g2p, options.stock_sentences)
    report_scaling()
    report_startup_time()

    engines = {
        "standard": pronounce,
        "without the list": lambda text: apply_rules(normalize(text), use_morpheme_list=False),
        "g2pk2": load_g2pk(),  # upstream's output, ten times as fast
    }
    normalizers = {"normalize": normalize_readable}
    faults = load_gold_rows(options.data, "known_faults")
    report_accuracy("standard", load_gold_rows(options.data, "standard"), engines)
    report_accuracy("wiktionary", load_gold_rows(options.data, "wiktionary"), engines)
    report_differences(load_gold_rows(options.data, "wiktionary"))
    report_accuracy(
        "known faults of pronunciation", [row for row in faults if row[0] == "pronounce"], engines
    )
    report_accuracy("kss_normalisation", load_gold_rows(options.data, "kss_normalisation"), normalizers)
    report_accuracy(
        "known faults of normalization", [row for row in faults if row[0] == "normalize"], normalizers
    )
    report_cases("running_text_faults", load_gold_rows(options.data, "running_text_faults"))
    report_cases("other inputs of those kinds", read_rows(Path(__file__).with_name("running_text.tsv")))
    report_cases("number_context_faults", load_gold_rows(options.data, "number_context_faults"))
    for name in ("number_context", "number_context_held_out", "number_context_independent"):
        report_cases(name, read_rows(Path(__file__).with_name(f"{name}.tsv")))
    report_scripts(options.data / "emotiontts" / "Main" / "main" / "lmy")


if __name__ == "__main__":
    main()
