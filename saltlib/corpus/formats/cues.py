"""Timed text: SRT subtitles and Praat's TextGrid."""

import re
from pathlib import Path
from typing import NamedTuple

from saltlib.errors import SaltError
from saltlib.sheets import clean_cell, read_table_text

CUE_SUFFIXES = (".srt", ".textgrid")
MAX_WORD_GAP_SECONDS = 0.3  # a longer pause in a tier of words starts a new cue
_SRT_TIMING = re.compile(r"^(?:\ufeff?\s*\d+ *\n)?\s*(\d+:[\d:.,]+) *[-–—]+> *(\d+:[\d:.,]+).*", re.MULTILINE)
_SRT_TAG = re.compile(r"</?[A-Za-z][^<>]*>|\{\\[^}]*\}")
# The long and short text formats have the same strings and numbers, apart from indices such as [1].
_TEXTGRID_TOKEN = re.compile(r'\[\d*\]|("(?:[^"]|"")*"|-?\d[\d.]*(?:e[-+]?\d+)?)')


class Cue(NamedTuple):
    """A text and its interval in a recording, in seconds."""

    start: float
    end: float
    text: str
    speaker: str = ""  # the tier's name, if a TextGrid has several tiers of sentences


def read_cues(path: str | Path) -> list[Cue]:
    """Return the non-empty cues of an SRT or TextGrid file, ordered by start time."""
    text = read_table_text(path)
    try:
        cues = _parse_srt(text) if Path(path).suffix.lower() == ".srt" else _parse_textgrid(text)
    except (StopIteration, ValueError):
        raise SaltError(f"{path} is truncated or has an invalid time; export it again as text") from None
    if not cues:
        raise SaltError(f"{path} has no timed Korean text")
    return sorted(cues)


def parse_time(text: str) -> float:
    """Return the seconds in a number or a timestamp such as 01:02:03,5. Raise `ValueError` otherwise."""
    fields = reversed(text.replace(",", ".").split(":"))
    return sum(float(field) * 60**power for power, field in enumerate(fields))


def _parse_srt(text: str) -> list[Cue]:
    fields = _SRT_TIMING.split(_SRT_TAG.sub("", text))[1:]
    return [
        Cue(parse_time(start), parse_time(end), clean_cell(" ".join(body.split())))
        for start, end, body in zip(fields[::3], fields[1::3], fields[2::3], strict=True)
        if body.strip()
    ]


def _parse_textgrid(text: str) -> list[Cue]:
    """Return the tiers of Korean sentences, or else the first tier of Korean words, joined into phrases."""
    values = [token.removeprefix('"').removesuffix('"') for token in _TEXTGRID_TOKEN.findall(text) if token]
    tokens = iter(values[4:])  # after the file type, object class, start and end
    tiers = []
    for _ in range(int(next(tokens))):
        tier_class, name, _, _, size = [next(tokens) for _ in range(5)]
        is_interval_tier = tier_class == "IntervalTier"
        items = [[next(tokens) for _ in range(3 if is_interval_tier else 2)] for _ in range(int(size))]
        if is_interval_tier and any(re.search("[가-힣]", label) for _, _, label in items):
            labeled = [(start, end, label.replace('""', '"').split()) for start, end, label in items]
            tiers.append(
                [
                    Cue(float(start), float(end), " ".join(words), name)
                    for start, end, words in labeled
                    if words
                ]
            )
    sentence_tiers = [tier for tier in tiers if any(" " in cue.text for cue in tier)]
    tiers = sentence_tiers or [_join_words(tier) for tier in tiers[:1]]
    return [cue if len(tiers) > 1 else cue._replace(speaker="") for tier in tiers for cue in tier]


def _join_words(words: list[Cue]) -> list[Cue]:
    phrases = words[:1]
    for word in words[1:]:
        if word.start - phrases[-1].end < MAX_WORD_GAP_SECONDS:
            phrases[-1] = phrases[-1]._replace(end=word.end, text=f"{phrases[-1].text} {word.text}")
        else:
            phrases.append(word)
    return phrases
