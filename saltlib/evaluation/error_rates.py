"""Character and word error rates of Korean hypotheses. Does not import torch."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import jiwer
import numpy as np

from saltlib.errors import SaltError
from saltlib.text.normalization import find_spans, is_plain, normalize_readable
from saltlib.text.normalization.variants import list_verbalizations

BAND_WIDTH = 400  # reference positions kept per step of the edit distance, which makes its time linear
_UNREACHABLE = 2**60


class ErrorCounts(NamedTuple):
    """One utterance's counts. Edits are capped at the reference length, the cost of an empty hypothesis."""

    character_edits: int
    characters: int
    word_edits: int
    words: int
    uncapped_character_edits: int
    uncapped_word_edits: int


def cer(
    references: Sequence[str] | Mapping[Any, str],
    hypotheses: Sequence[str] | Mapping[Any, str],
    capped: bool = False,
) -> float:
    """Return the character error rate: total edits over total reference characters, as a fraction.

    Spacing, punctuation, Unicode form, unspoken symbols and 5개 against 다섯 개 are not errors.

    Args:
        references: A list of sentences, or a mapping of ids to sentences.
        hypotheses: A list in the same order, or a mapping with the same ids.
        capped: Whether an utterance counts at most its reference length, as in a study's tables.
    """
    references, hypotheses = _pair_texts(references, hypotheses)
    counts = list(map(count_errors, references, hypotheses))
    if not any(count.characters for count in counts):
        raise SaltError("references contain no characters after normalization")
    edits = sum(count.character_edits if capped else count.uncapped_character_edits for count in counts)
    return edits / sum(count.characters for count in counts)


def _pair_texts(references: Any, hypotheses: Any) -> tuple[list[str], list[str]]:
    """Return the arguments of `cer` as lists in corresponding order."""
    if isinstance(references, Mapping) and isinstance(hypotheses, Mapping):
        for key in sorted(references.keys() ^ hypotheses.keys(), key=str):
            name = "hypotheses" if key in references else "references"
            raise SaltError(f"{name} has no id {key!r}; give both the same ids, with '' for a failed clip")
        hypotheses = [hypotheses[key] for key in references]
        references = list(references.values())
    for name, texts in (("references", references), ("hypotheses", hypotheses)):
        if not isinstance(texts, list | tuple) and getattr(texts, "ndim", None) != 1:  # an array or a Series
            raise SaltError(
                f"{name} is a {type(texts).__name__}; pass two lists of sentences, or two mappings by id"
            )
        for text in texts:
            if not isinstance(text, str):
                raise SaltError(f"each of {name} must be a string, not {type(text).__name__}")
    if len(references) != len(hypotheses):
        raise SaltError(f"there are {len(references)} references but {len(hypotheses)} hypotheses")
    if len({tuple(texts.keys()) for texts in (references, hypotheses) if hasattr(texts, "keys")}) > 1:
        raise SaltError(
            "references and hypotheses have different indexes; pass to_dict() or to_list() of each"
        )
    return list(references), list(hypotheses)


@lru_cache(maxsize=2**16)  # tables, curves and checkpoint selection score the same pairs
def count_errors(reference: str, hypothesis: str) -> ErrorCounts:
    """Return the character and word edits between the two texts after normalization."""
    return _compare_words(normalize_reference(reference), normalize_hypothesis(reference, hypothesis))


@lru_cache(maxsize=2**16)
def count_plain_errors(reference: str, hypothesis: str) -> ErrorCounts:
    """Return the edits as the paper counts them, with one normalization of each text."""
    return _compare_words(normalize_reference(reference), normalize_reference(hypothesis))


def _compare_words(reference_words: list[str], hypothesis_words: list[str]) -> ErrorCounts:
    characters = sum(map(len, reference_words))
    words = len(reference_words)
    edits = count_character_edits("".join(reference_words), "".join(hypothesis_words))
    word_edits = _sum_edits(jiwer.process_words(" ".join(reference_words), " ".join(hypothesis_words)))
    return ErrorCounts(min(edits, characters), characters, min(word_edits, words), words, edits, word_edits)


def count_character_edits(reference: str, hypothesis: str) -> int:
    """Return the Levenshtein distance between the two strings."""
    return _sum_edits(jiwer.process_characters(reference, hypothesis))


def normalize_reference(text: str) -> list[str]:
    """Return the words of `text`, normalized and without punctuation. Unreadable characters are kept."""
    return _split_words(normalize_readable(text))


def normalize_hypothesis(reference: str, hypothesis: str) -> list[str]:
    """Return the normalized words of `hypothesis`, choosing the verbalizations nearest to `reference`.

    Whisper writes 20명 for both 스무 명 and 이십 명, so a number, symbol or Latin word may have several.
    """
    target = "".join(normalize_reference(reference))
    default = normalize_reference(hypothesis)
    if is_plain(hypothesis) or "".join(default) == target:
        return default
    spans: list[list[str]] = []
    for variants in list_verbalizations(hypothesis):
        if len(variants) > 1:
            spans.append(variants)
        else:  # short chunks keep the alignment inside its band
            spans += [[chunk] for chunk in re.findall(".{1,50}", variants[0], re.DOTALL)]
    stripped = [["".join(_split_words(variant)) for variant in variants] for variants in spans]
    nearest = _split_words("".join(map(list.__getitem__, spans, select_nearest_variants(stripped, target))))
    return min(default, nearest, key=lambda words: count_character_edits(target, "".join(words)))


def apply_lexicon_if_closer(reference: str, hypothesis: str, lexicon: Mapping[str, str] | None) -> str:
    """Return `hypothesis` with `lexicon` applied if that reduces its edits, and otherwise unchanged."""
    if not lexicon:
        return hypothesis
    spans = find_spans(hypothesis, lexicon)
    replaced = "".join(span.spoken if span.kind == "lexicon" else span.written for span in spans)
    return min(hypothesis, replaced, key=lambda text: count_errors(reference, text).uncapped_character_edits)


def select_nearest_variants(spans: list[list[str]], reference: str) -> list[int]:
    """Return a variant's index for each of `spans`, minimizing the joined text's edits against `reference`.

    This is a banded edit distance, and ties go to the first variant. A cell is `edits * edit_cost + origin`,
    where `origin` is the reference position at which the current span started.
    """
    code_points = np.array([-1, *map(ord, reference)])
    edit_cost = len(code_points)  # greater than any position
    offset = 0
    costs = np.arange(min(BAND_WIDTH, len(code_points)))
    backpointers = []
    for variants in spans:
        positions = np.arange(offset, min(offset + len(costs) + max(map(len, variants)), len(code_points)))
        initial = np.full(len(positions), _UNREACHABLE)
        initial[: len(costs)] = costs * edit_cost + positions[: len(costs)]
        rows = np.array(
            [_extend_edit_row(text, initial, code_points[positions], edit_cost) for text in variants]
        )
        best = (rows // edit_cost).argmin(axis=0)
        cells = rows[best, np.arange(len(positions))]
        backpointers.append((offset, best, cells % edit_cost))
        shift = min(max(0, int(cells.argmin()) - BAND_WIDTH // 2), max(0, len(positions) - BAND_WIDTH))
        offset += shift
        costs = cells[shift : shift + BAND_WIDTH] // edit_cost
    position = offset + int((costs - np.arange(len(costs))).argmin())  # the remaining reference is deleted
    selected = []
    for offset, best, origins in reversed(backpointers):
        selected.append(int(best[position - offset]))
        position = int(origins[position - offset])
    return selected[::-1]


def _extend_edit_row(text: str, row: np.ndarray, code_points: np.ndarray, edit_cost: int) -> np.ndarray:
    deletions = np.arange(len(row)) * edit_cost
    row = np.minimum.accumulate(row - deletions) + deletions
    for character in text:
        next_row = row + edit_cost
        next_row[1:] = np.minimum(next_row[1:], row[:-1] + edit_cost * (code_points[1:] != ord(character)))
        row = np.minimum.accumulate(next_row - deletions) + deletions
    return row


def _split_words(text: str) -> list[str]:
    return "".join(char for char in text if char != "~" and unicodedata.category(char)[0] != "P").split()


def _sum_edits(alignment: jiwer.CharacterOutput | jiwer.WordOutput) -> int:
    return alignment.substitutions + alignment.deletions + alignment.insertions
