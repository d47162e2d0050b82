"""Errors between pronunciations. Homophones, such as 달이 and 다리, are equal."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate

import jiwer
import pandas as pd

from saltlib.corpus.utterance import Utterance
from saltlib.evaluation.error_rates import count_character_edits, normalize_hypothesis, normalize_reference
from saltlib.stats.sentences import intervals
from saltlib.text.g2p import apply_rules, trace_rules
from saltlib.text.hangul import PUNCTUATION, is_syllable, split_syllable
from saltlib.text.normalization import normalize
from saltlib.text.scheme_rules import JamoTokenizer
from saltlib.text.schemes import Scheme, SchemeLike, to_scheme
from saltlib.text.token_parts import align_to_phonemes, sounds
from saltlib.text.tokenizer import build_tokenizer

DELETED = "_"
UNCHANGED = "no change"
_MERGED_VOWELS = str.maketrans("ㅐㅒㅙㅚ", "ㅔㅖㅞㅞ")  # merged in Seoul Korean


def get_pronounced_syllables(text: str) -> list[tuple[str, set[str]]]:
    """Return each syllable of the pronunciation of `text`, with the sound changes that produced it."""
    pronunciation, applications = trace_rules(normalize(text))
    changes: list[set[str]] = [set() for _ in pronunciation]
    for rule in applications:
        for index, (before, after) in enumerate(zip(rule.before, rule.after, strict=True), rule.start):
            if before != after:
                changes[index].add(rule.sound_change.value)
    pairs = zip(pronunciation, changes, strict=True)
    return [(character, names or {UNCHANGED}) for character, names in pairs if is_syllable(character)]


def find_syllable_errors(reference: str, hypothesis: str) -> dict[int, str]:
    """Return the substituted syllable, or `DELETED`, by index into `get_pronounced_syllables(reference)`."""
    words = filter(None, map(_filter_syllables, normalize_hypothesis(reference, hypothesis)))
    spellings = (normalize(reference), " ".join(words))
    # Whisper's spacing alone can change a pronunciation, so the spelling must differ within one syllable.
    candidates = {index + offset for index, _ in _iter_errors(*spellings) for offset in (-1, 0, 1)}
    errors = _iter_errors(*map(apply_rules, spellings))
    return {index: syllable for index, syllable in errors if index in candidates}


def count_changed_jamo_errors(
    errors: pd.DataFrame, utterances: Sequence[Utterance], scheme: SchemeLike
) -> pd.DataFrame:
    """Return a per-utterance table whose `characters` are only the jamo that `scheme` changes.

    A pronounced jamo is changed if its token differs from `phoneme`'s: it is tagged, replaced, deleted or
    merged with others. `all_jamo` counts the unchanged ones too. `differences` compares arms on this table.

    Args:
        errors: A per-utterance table, of stored counts or with hypotheses.
        utterances: The test set.
        scheme: A name, rules or a `Scheme`. A fitted one, such as `control`, is in `study.text.schemes`.
    """
    references = {item.id: _mark_changed_jamo(item.normalized_text, to_scheme(scheme)) for item in utterances}
    if "misheard" not in errors:
        errors = errors.assign(misheard=list(map(find_syllable_errors, errors.text, errors.heard)))
    rows = []
    for row in errors.itertuples():
        changed = [jamo for jamo, is_changed in references[row.id].items() if is_changed]
        edit_count = sum(
            row.misheard[index] == DELETED or split_syllable(row.misheard[index])[slot] != jamo
            for index, slot, jamo in changed
            if index in row.misheard
        )
        rows.append((row.arm, row.seed, row.id, edit_count, len(changed), len(references[row.id])))
    return pd.DataFrame(rows, columns=["arm", "seed", "id", "character_edits", "characters", "all_jamo"])


def summarize_changed_jamo(
    errors: pd.DataFrame, utterances: Sequence[Utterance], schemes: Mapping[str, SchemeLike]
) -> pd.DataFrame:
    """Return each arm's error rate on the jamo that each of `schemes` changes, with its 95% interval.

    `occurrences` is the number of those jamo in the test set, and `fraction` is their fraction of all jamo.
    A scheme that changes none has the rate NaN. See `count_changed_jamo_errors` for the arguments.
    """
    tables = []
    for name, scheme in schemes.items():
        counts = count_changed_jamo_errors(errors, utterances, scheme)
        occurrences, total = counts.drop_duplicates("id")[["characters", "all_jamo"]].sum()
        rates = intervals(counts, ["arm"], ["cer"]) if occurrences else counts[["arm"]].drop_duplicates()
        tables.append(rates.assign(scheme=name, occurrences=occurrences, fraction=occurrences / total))
    table = pd.concat(tables, ignore_index=True)
    table = table.rename(columns={"cer": "error_rate", "cer_low": "low", "cer_high": "high"})
    return table.reindex(columns=["scheme", "occurrences", "fraction", "arm", "error_rate", "low", "high"])


def _mark_changed_jamo(spelling: str, scheme: Scheme) -> dict[tuple[int, int, str], bool]:
    """Return whether `scheme` changes each pronounced jamo, by syllable index, slot and jamo."""
    pronunciation, _ = trace_rules(spelling)
    phonemes = build_tokenizer(Scheme())(pronunciation, spelling)
    if scheme.rules and scheme.pronounced:  # a placeholder for each deletion makes the alignment exact
        rules = [
            replace(rule, replacements={jamo: token or DELETED for jamo, token in rule.replacements.items()})
            for rule in scheme.jamo_tokenizer.rules
        ]
        aligned = [[token] for token in JamoTokenizer(rules, scheme.possible_codas)(pronunciation, spelling)]
    else:
        tokens = build_tokenizer(scheme)(pronunciation if scheme.pronounced else spelling, spelling)
        phone_tokens = [token for token in tokens for _ in sounds(token)]
        aligned = [[] for _ in phonemes]
        for token, index in zip(phone_tokens, align_to_phonemes(tokens, phonemes), strict=True):
            aligned[index].append(token)
    pairs = zip(aligned, phonemes, strict=True)
    flags = [tokens != [phoneme] for tokens, phoneme in pairs if phoneme not in PUNCTUATION]
    syllables = enumerate(map(split_syllable, _filter_syllables(pronunciation)))
    keys = [(index, slot, jamo) for index, parts in syllables for slot, jamo in enumerate(parts) if jamo]
    return dict(zip(keys, flags, strict=True))


@lru_cache(maxsize=2**16)
def count_jamo_errors(reference: str, hypothesis: str) -> tuple[int, int]:
    """Return the capped jamo edits between the two pronunciations, and the reference's jamo count."""
    reference_words = normalize_reference(reference)
    hypothesis_words = normalize_hypothesis(reference, hypothesis)
    target = _to_pronounced_jamo(reference_words)
    # Spacing changes a pronunciation and Whisper's is unreliable, so the reference's is tried too.
    spacings = {tuple(hypothesis_words), tuple(_copy_spacing(reference_words, "".join(hypothesis_words)))}
    edits = min(count_character_edits(target, _to_pronounced_jamo(list(words))) for words in spacings)
    return min(edits, len(target)), len(target)


def _to_pronounced_jamo(words: list[str]) -> str:
    """Omits the silent onset ㅇ, and keeps characters that are not Hangul."""
    pronunciation = re.sub("[가-힣]+(?: [가-힣]+)*", lambda match: apply_rules(match[0]), " ".join(words))
    jamo = (
        "".join(split_syllable(character)).removeprefix("ㅇ") if is_syllable(character) else character
        for character in pronunciation.replace(" ", "")
    )
    return "".join(jamo).translate(_MERGED_VOWELS)


def _copy_spacing(reference_words: list[str], hypothesis: str) -> list[str]:
    """Split `hypothesis` before each character that is aligned with the start of a reference word."""
    word_starts = set(accumulate(map(len, reference_words)))
    characters = list(hypothesis)
    for chunk in jiwer.process_characters("".join(reference_words), hypothesis).alignments[0]:
        for offset in range(
            min(chunk.ref_end_idx - chunk.ref_start_idx, chunk.hyp_end_idx - chunk.hyp_start_idx)
        ):
            if chunk.ref_start_idx + offset in word_starts:
                characters[chunk.hyp_start_idx + offset] = f" {hypothesis[chunk.hyp_start_idx + offset]}"
    return "".join(characters).split()


def _iter_errors(reference: str, hypothesis: str) -> Iterator[tuple[int, str]]:
    hypothesis = _filter_syllables(hypothesis)
    for chunk in jiwer.process_characters(_filter_syllables(reference), hypothesis).alignments[0]:
        if chunk.type in ("substitute", "delete"):
            aligned = hypothesis[chunk.hyp_start_idx : chunk.hyp_end_idx]
            length = chunk.ref_end_idx - chunk.ref_start_idx
            yield from enumerate(aligned.ljust(length, DELETED), chunk.ref_start_idx)


def _filter_syllables(text: str) -> str:
    return "".join(filter(is_syllable, text))
