"""Measure which rules real speakers apply across a space, by forced alignment of EmotionTTS and KSS.

    python benchmarks/across_spaces.py [DATA]

The small voice's aligner is fitted to all recordings, with each word pronounced in isolation. At each space
where a rule could apply, the recording is aligned with and without the rule, and the likelier one is counted.
Word-internal positive and negative controls give the aligner's hit rate and false alarm rate.
"""

import argparse
import re
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pandas as pd
from gold import add_data_argument
from tqdm import tqdm

from saltlib import normalize
from saltlib.audio import compute_log_mel, read_audio
from saltlib.models.components.aligner import (
    ACOUSTIC_SCALES,
    Aligner,
    compute_alignment_features,
    compute_path_scores,
)
from saltlib.models.components.spectral import MEL_FLOOR
from saltlib.text.g2p import apply_rules
from saltlib.text.g2p.morphology import parse_syllables
from saltlib.text.g2p.rules import ASPIRATED, NASAL, TENSED
from saltlib.text.hangul import PRONOUNCED_CODAS, is_syllable, join_syllable, split_syllable

STATES = 3
STOPS = tuple("ㄱㄷㅂ")
GLIDES = "ㅣㅑㅕㅛㅠㅖㅒ"
UNITS = defaultdict(lambda: len(UNITS))


def iter_recordings(data):
    """Yield the speaker, normalized text and path of each recording."""
    for path in sorted(data.glob("emotiontts/**/wav/*.flac")):
        text = (path.parents[1] / "transcript" / f"{path.stem}.txt").read_text("utf-8-sig")
        yield path.parents[1].name, normalize(text), path
    for row in (data / "kss" / "transcript.v.1.4.txt").read_text("utf-8").splitlines():
        name, _, text = row.split("|")[:3]
        path = data / "kss" / name
        if path.exists():
            yield "kss", normalize(text), path


def load_features(data):
    """Yield the text and features of each recording, standardized per speaker."""
    by_speaker = defaultdict(list)
    for speaker, text, path in tqdm(list(iter_recordings(data)), "Reading"):
        by_speaker[speaker].append(
            (text, compute_alignment_features(compute_log_mel(read_audio(path)).clip(min=MEL_FLOOR)))
        )
    for utterances in by_speaker.values():
        frames = np.concatenate([features for _, features in utterances])
        mean = frames.mean(axis=0)
        std = frames.std(axis=0)
        yield from ((text, (features - mean) / std) for text, features in utterances)


def pronounce_in_isolation(text):
    return apply_rules(text.replace(" ", ", ")).replace(", ", " ")


def to_state_ids(pronunciation):
    """Return the state ids. Codas have separate models, the silent ㅇ has none, and a space is skippable."""
    units = ["edge"]
    for character in re.sub("['\"]", "", pronunciation):
        if is_syllable(character):
            onset, vowel, coda = split_syllable(character)
            units += [unit for unit in (onset, vowel, f"-{coda}") if unit not in ("ㅇ", "-")]
        else:
            units.append(" " if character == " " else "mark")
    unit_ids = np.array([UNITS[unit] for unit in [*units, "edge"]])
    return (unit_ids[:, None] * STATES + np.arange(STATES)).ravel()


def score_pronunciation(aligner, pronunciation, features):
    """Return the log score of the Viterbi path."""
    state_ids = to_state_ids(pronunciation)
    mean = aligner.mean[state_ids]
    precision = 1 / aligner.variance[state_ids]
    constant = (np.log(precision) - mean**2 * precision).sum(axis=1)
    log_likelihoods = features @ (mean * precision).T + 0.5 * (constant - features**2 @ precision.T)
    skip = aligner.skip[state_ids]
    stay = aligner.stay[state_ids]
    moves = np.log([skip, stay, (1 - skip) * (1 - stay)])
    return compute_path_scores(log_likelihoods * ACOUSTIC_SCALES[-1], moves, True)[-1, -STATES:].max()


def iter_candidate_changes(coda, onset, vowel):
    """Yield each applicable rule, the (coda, onset) pairs without it, and the pair with it."""
    unchanged = coda, onset
    if coda and onset == "ㅇ" and vowel in GLIDES:
        moved = unchanged if coda == "ㅇ" else ("", coda)
        inserted = ("ㄹ", "ㄹ") if coda == "ㄹ" else (NASAL.get(coda, coda), "ㄴ")
        yield "ㄴ-insertion", [unchanged, moved], inserted
    elif coda not in ("", "ㅇ") and onset == "ㅇ":
        yield (
            f"liaison of {'a stop' if coda in STOPS else 'ㄹ' if coda == 'ㄹ' else 'ㄴ or ㅁ'}",
            [unchanged],
            ("", coda),
        )
    elif coda in STOPS and onset in "ㄴㅁ":
        yield "nasalisation", [unchanged], (NASAL[coda], onset)
    elif coda in STOPS and onset == "ㅎ":
        yield "aspiration", [unchanged], ("", ASPIRATED[coda])
    elif coda in (*STOPS, "ㄹ") and onset in TENSED:
        yield f"tensing after {'ㄹ' if coda == 'ㄹ' else 'a stop'}", [unchanged], (coda, TENSED[onset])
    elif coda not in ("", "ㄹ") and onset == "ㄹ":
        yield "ㄹ becomes ㄴ", [unchanged], (NASAL.get(coda, coda), "ㄴ")
    elif (coda, onset) == ("ㄹ", "ㄴ"):
        yield "lateralisation", [unchanged], ("ㄹ", "ㄹ")


def classify_word(last):
    """Return the class of the word that ends in the syllable `last`."""
    if last.tag == "ETM":
        return "modifying verb"
    if last.tag == "MM" or (last.tag in ("MAG", "MAJ", "IC") and last.index == 0):
        return "determiner or short adverb"
    return "noun" if last.is_noun or last.tag == "ETN" else "end of a phrase"


def iter_junctions(text, pronunciation):
    """Yield (rule, context, offsets, pairs without the rule, pair with it) for each informative junction."""
    for left, right in pairwise(parse_syllables(text)):
        offsets = left.position, right.position
        separator = text[left.position + 1 : right.position]
        coda = split_syllable(pronunciation[left.position])[2]
        onset, vowel, _ = split_syllable(pronunciation[right.position])
        if separator == " ":
            for rule, without, applied in iter_candidate_changes(coda, onset, vowel):
                yield rule, classify_word(left), offsets, without, applied
        if separator == "" and left.coda in PRONOUNCED_CODAS:
            for rule, without, applied in iter_candidate_changes(left.coda, right.onset, vowel):
                is_applied = (coda, onset) == applied
                if is_applied or (coda, onset) in without:
                    context = "control: there" if is_applied else "control: not there"
                    yield rule, context, offsets, without, applied
        if separator == "" and left.coda == "" and right.spelling == "스" and right.is_morpheme_final:
            context = "listed" if onset == "ㅆ" else "not listed"
            yield "tensing of a loanword's last 스", context, offsets, [("", "ㅅ")], ("", "ㅆ")
        if separator in ("", " ") and coda in tuple("ㄴㅁㅇ") and right.onset == "ㄴ" and vowel in GLIDES:
            without = [(coda, "ㅇ"), (coda, "ㅇ") if coda == "ㅇ" else ("", coda)]
            yield "ㄴ-insertion", "control: there", offsets, without, (coda, "ㄴ")


def replace_junction(pronunciation, offsets, junction):
    characters = list(pronunciation)
    left, right = offsets
    characters[left] = join_syllable(*split_syllable(pronunciation[left])[:2], junction[0])
    characters[right] = join_syllable(junction[1], *split_syllable(pronunciation[right])[1:])
    return "".join(characters)


def iter_decisions(aligner, utterances):
    for text, features in tqdm(utterances, "Aligning"):
        pronunciation = pronounce_in_isolation(text)
        predicted = apply_rules(text)
        for rule, context, offsets, without, applied in iter_junctions(text, pronunciation):
            scores = [
                score_pronunciation(aligner, replace_junction(pronunciation, offsets, junction), features)
                for junction in (applied, *without)
            ]
            is_predicted = (
                split_syllable(predicted[offsets[0]])[2],
                split_syllable(predicted[offsets[1]])[0],
            ) == applied
            yield rule, context, is_predicted, scores[0] > max(scores[1:])


def fit_aligner(utterances):
    pairs = [(to_state_ids(pronounce_in_isolation(text)), features) for text, features in utterances]
    return Aligner.fit(pairs, len(UNITS) * STATES)


def print_report(decisions):
    table = pd.DataFrame(decisions, columns=["rule", "where", "we apply it", "heard"])
    counts = table.groupby(["rule", "where", "we apply it"])["heard"].agg(
        heard="sum", of="size", share="mean"
    )
    print(counts.to_string(float_format="{:.0%}".format))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    utterances = list(load_features(parser.parse_args().data))
    print_report(iter_decisions(fit_aligner(utterances), utterances))


if __name__ == "__main__":
    main()
