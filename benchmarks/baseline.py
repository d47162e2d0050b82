"""Check that a refactoring changes no output, through the commands and public functions alone.

    python benchmarks/baseline.py record CHECKOUT DIRECTORY [PART ...]    # with CHECKOUT's code, from empty
    python benchmarks/baseline.py compare DIRECTORY DIRECTORY

A file's path holds its cache key, so equal paths and bytes mean equal keys and outputs.
"""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

PROJECT = Path(__file__).parents[1]
DATA_DIRECTORY = Path(os.environ.get("SALT_TEST_DATA", PROJECT.parent / "shared/data")).resolve()
SCHEMES = [
    *("grapheme", "phoneme", "salt-n", "salt-nl", "salt-v", "salt-c", "salt-vn", "salt-vnl", "salt-vc"),
    *("salt-vcp", "no-silent", "positional", "ipa", "syllable"),
]
FITTED_SCHEMES = ["bpe", "control", "searched"]
SPEECH_TOKENS = "kind: speech-tokens, codes: 8, channels: 8, layers: 1, decoder_channels: 8"
TACOTRON = "kind: tacotron2, channels: 8, embedding: 8, rnn: 8, prenet: 8, postnet: 8, frames_per_step: 2"
BACKBONES = {
    "small": ("salt-n", "channels: 8, states: 2, encoder_blocks: 1, decoder_blocks: 1"),
    "f5": (
        "salt-n",
        "kind: f5, weights: f5/base.safetensors, variant: base, input_rank: 2, attention_rank: 2",
    ),
    "tacotron2": ("salt-n", TACOTRON),
    "speech-tokens": ("salt-n", f"{SPEECH_TOKENS}, reads: tokens"),
    "guided": ("grapheme", SPEECH_TOKENS),
}
HIFIGAN = "hifigan={channels: 8, periods: [2], discriminator_channels: [2, 2], segment_frames: 8}"
COMPARED_SUFFIXES = {".npy", ".safetensors", ".wav", ".csv", ".tsv", ".txt", ".json"}
# These hold paths, timings or the commit.
IGNORED_NAMES = {"records", "notebooks", "earlier", "run.json", "contents.json"}


def run_command(*arguments):
    subprocess.run([sys.executable, "-m", "saltlib", *arguments], check=True)


def record_tiny():
    run_command("run", "tiny", "--set", "workers=1")


def record_backbones():
    shutil.unpack_archive(PROJECT / "tests/stored/version_1.zip", "inputs")
    for name in ("corpus", "f5"):
        shutil.move(Path("inputs", name), name)
    profile = yaml.safe_load(Path("inputs/params/old.yaml").read_bytes())
    del profile["arms"], profile["backbone"]
    Path("profile.yaml").write_text(yaml.safe_dump(profile))
    shutil.rmtree("inputs")
    for name, (scheme, backbone) in BACKBONES.items():
        settings = [f"name={name}", f"arms=[{scheme}]", f"backbone={{{backbone}}}"]
        run_command("run", "profile.yaml", "--arm", scheme, "--set", *settings)
    run_command("vocoder", "profile.yaml", "--set", "name=hifigan", HIFIGAN)


def record_tokens():
    import saltlib

    texts = []
    for path in sorted(DATA_DIRECTORY.glob("pronunciation/*.tsv")):
        with path.open(encoding="utf-8") as file:
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
                texts.append(row.get("text") or row.get("input") or row["written"])
    readable_texts = []
    with Path("tokens.txt").open("w", encoding="utf-8") as file:
        for text in texts:
            try:
                print(json.dumps([saltlib.tokenize(text, scheme) for scheme in SCHEMES]), file=file)
                readable_texts.append(text)
            except saltlib.SaltError:
                print("rejected", file=file)
    Path("texts.txt").write_text("\n".join(text for text in readable_texts if "|" not in text), "utf-8")
    for scheme in FITTED_SCHEMES:
        run_command("tokenize", "texts.txt", "--scheme", scheme, "-o", scheme)


def record_counts():
    has_option = "--from-counts" in subprocess.getoutput(f"{sys.executable} -m saltlib run --help")
    options = ["--from-counts"] if has_option else []
    for name in ("schemes", "scaling", "real-1h"):
        shutil.copytree(PROJECT / "figures" / name / "counts", f"figures/{name}/counts")
        run_command("run", name, *options, "--set", "notebooks=[07_controls]", "workers=1")


PARTS = {"tiny": record_tiny, "backbones": record_backbones, "tokens": record_tokens, "counts": record_counts}


def list_files(directory):
    paths = [path.relative_to(directory) for path in directory.rglob("*") if path.suffix in COMPARED_SUFFIXES]
    return {
        path
        for path in paths
        if not any(part.startswith(".") or part in IGNORED_NAMES for part in path.parts)
    }


def compare_directories(first, second):
    """Print each file that differs, and return how many do."""
    first_files = list_files(first)
    second_files = list_files(second)
    differences = [f"only in one: {path}" for path in sorted(first_files ^ second_files)]
    for path in sorted(first_files & second_files):
        if (first / path).read_bytes() != (second / path).read_bytes():
            differences.append(f"differs: {path}")
    print(*differences, f"{len(differences)} of {len(first_files | second_files)} files differ", sep="\n")
    return len(differences)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("paths", type=Path, nargs=2)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    arguments = parser.parse_args()
    first, second = (path.resolve() for path in arguments.paths)
    if arguments.action == "compare":
        sys.exit(bool(compare_directories(first, second)))
    sys.path.insert(0, str(first))
    os.environ.update(PYTHONPATH=str(first), SALT_TEST_DATA=str(DATA_DIRECTORY))
    for part in arguments.parts:
        (second / part).mkdir(parents=True)
        os.chdir(second / part)
        PARTS[part]()


if __name__ == "__main__":
    main()
