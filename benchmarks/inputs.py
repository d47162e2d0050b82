"""Generated inputs of any size, in the working directory. None is real speech or a real rating."""

import os
import random
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import soundfile

KSS_ROWS = 12_854
KSS_MEAN_SECONDS = 3.6
SAMPLE_RATE = 24_000
ROWS_PER_DIRECTORY = 5000


def generate_sentences(count):
    """Return sentences that each join the start of one practice sentence to the end of another."""
    lines = (files("saltlib") / "corpus/data/practice_sentences.txt").read_text("utf-8").splitlines()
    words = [line.split() for line in lines]
    rng = random.Random(0)
    return [" ".join(rng.choice(words)[:3] + rng.choice(words)[-3:]) for _ in range(count)]


@cache
def write_text_file(count):
    path = Path(f"text-{count}.txt")
    path.write_text("\n".join(generate_sentences(count)), "utf-8")
    return path


@cache
def write_corpus(count):
    """Write a corpus of noise with KSS's mean duration. Each directory's files are hard links to one file."""
    root = Path(f"corpus-{count}")
    rows = []
    for index, text in enumerate(generate_sentences(count)):
        audio_path = root / f"{index // ROWS_PER_DIRECTORY}/{index}.wav"
        if index % ROWS_PER_DIRECTORY:
            os.link(audio_path.with_stem(str(index - index % ROWS_PER_DIRECTORY)), audio_path)
        else:
            audio_path.parent.mkdir(parents=True)
            soundfile.write(
                audio_path,
                np.random.default_rng(index).normal(0, 0.1, int(KSS_MEAN_SECONDS * SAMPLE_RATE)),
                SAMPLE_RATE,
            )
        rows.append(f"{audio_path.relative_to(root)}|{text}\n")
    (root / "metadata.csv").write_text("".join(rows), "utf-8")
    return root


def write_ratings(count):
    """Write a ratings file in which each listener rates 20 sentences of five systems."""
    rng = random.Random(0)
    rows = [
        f"listener {index // 100},system {index % 5},{index // 5 % 20},{rng.randint(1, 5)}\n"
        for index in range(count)
    ]
    path = Path(f"ratings-{count}.csv")
    path.write_text("listener,system,utterance,score\n" + "".join(rows))
    return path
