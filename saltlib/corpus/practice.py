"""The text of the synthetic `practice` corpus: plain sentences, and hard ones generated from templates.

Hard sentences contain numbers, dates, money and Latin letters. Each split has its own templates, and every
second held-out sentence has slot values that do not occur in training.
"""

import random
import re
from collections.abc import Iterator
from importlib.resources import files

from saltlib.corpus.utterance import Corpus, Utterance
from saltlib.errors import SaltError

SYNTHETIC_CORPUS_NAME = "Synthetic practice speech"
# A profile's `corpus`: practice:40 is the first 40 sentences, and practice:40+hard adds the hard ones.
PRACTICE_CORPUS_PATTERN = re.compile(r"practice(?::(\d+)(\+hard)?)?")
SENTENCES_PER_TRAINING_TEMPLATE = 6
UNSEEN_VALUES_SUFFIX = "new"  # ends the id of a sentence with held-out slot values
_SLOT = re.compile(r"\{(\w+)\}")


def practice_sentences() -> list[str]:
    """Return the project's model-written sentences."""
    return _read_data_lines("practice_sentences")


def build_practice_corpus(name: str) -> Corpus:
    """Return the text-only corpus for a `name` that matches `PRACTICE_CORPUS_PATTERN`."""
    texts = practice_sentences()
    count, hard_suffix = PRACTICE_CORPUS_PATTERN.findall(name)[0]
    if count and not 0 < int(count) <= len(texts):
        raise SaltError(f"corpus: there are {len(texts):,} practice sentences, so {name} is impossible")
    utterances = [
        Utterance(f"p_{row_number:04d}", text, f"practice_sentences.txt row {row_number}")
        for row_number, text in enumerate(texts[: int(count or len(texts))], 1)
    ]
    if hard_suffix:
        utterances += [Utterance(*item, "hard_templates.txt") for item in generate_hard_sentences().items()]
    return Corpus(SYNTHETIC_CORPUS_NAME, utterances)


def load_templates() -> dict[str, list[str]]:
    """Return the sentence templates of each split: train, validation and test."""
    templates: dict[str, list[str]] = {}
    for line in _read_data_lines("hard_templates"):
        if line.startswith("["):
            section = templates.setdefault(line.strip("[]"), [])
        else:
            section.append(line)
    return templates


def load_slot_values() -> dict[str, list[list[str]]]:
    """Return the training values and the held-out values of each slot."""
    rows = (line.split(": ", 1) for line in _read_data_lines("hard_values"))
    return {slot: [group.split() for group in groups.split("|")] for slot, groups in rows}


def generate_hard_sentences() -> dict[str, str]:
    """Return the hard sentences by id, such as h_train_001, h_test_01 or h_test_02_new."""
    templates = load_templates()
    slot_values = load_slot_values()
    seen_values = {slot: _cycle_shuffled(groups[0], slot) for slot, groups in slot_values.items()}
    unseen_values = {slot: _cycle_shuffled(groups[1], slot) for slot, groups in slot_values.items()}
    sentences = {}
    for number, template in enumerate(templates.pop("train") * SENTENCES_PER_TRAINING_TEMPLATE, 1):
        sentences[f"h_train_{number:03d}"] = _fill_template(template, seen_values)
    for split_name, split_templates in templates.items():
        for number, template in enumerate(split_templates, 1):
            sentence_id = f"h_{split_name}_{number:02d}"
            if number % 2:
                sentences[sentence_id] = _fill_template(template, seen_values)
            else:
                sentences[f"{sentence_id}_{UNSEEN_VALUES_SUFFIX}"] = _fill_template(template, unseen_values)
    return sentences


def _fill_template(template: str, values: dict[str, Iterator[str]]) -> str:
    return _SLOT.sub(lambda slot: next(values[slot[1]]), template)


def _cycle_shuffled(values: list[str], seed: str) -> Iterator[str]:
    """Yield an endless sequence of random permutations of `values`."""
    rng = random.Random(seed)
    while True:
        yield from rng.sample(values, len(values))


def _read_data_lines(name: str) -> list[str]:
    text = (files("saltlib.corpus") / f"data/{name}.txt").read_text("utf-8")
    return [line for line in text.splitlines() if line and not line.startswith("#")]
