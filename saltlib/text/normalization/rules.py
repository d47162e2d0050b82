"""The rule type of the normalizer, and helpers for writing rules."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

Match = re.Match[str]
CONTEXT_LENGTH = 24  # the bound keeps normalization linear in the text length


class GuessedText(str):
    """Normalized text that the context does not determine, and that a user should check."""


class Segment(NamedTuple):
    """A range of the canonicalized text, with its span kind and its normalized text."""

    start: int
    end: int
    kind: str
    normalized: str


class Context(NamedTuple):
    """Up to `CONTEXT_LENGTH` characters on each side of a match."""

    left: str
    right: str


Verbalizer = Callable[[Match, Context], str | None]  # None defers to the next rule


class RuleList(list[tuple[str, re.Pattern[str], Verbalizer]]):
    """Rules in the order in which they are tried. Each is a span kind, a pattern and a verbalizer."""

    def register(self, kind: str, pattern: str) -> Callable[[Verbalizer], Verbalizer]:
        """Return a decorator that appends a rule. The lowest of several stacked decorators has priority."""

        def append_rule(verbalize: Verbalizer) -> Verbalizer:
            self.append((kind, re.compile(pattern, re.ASCII), verbalize))
            return verbalize

        return append_rule


def mark_guessed(text: str, is_guess: bool) -> str:
    """Return `text`, as a `GuessedText` if `is_guess` is true."""
    return GuessedText(text) if is_guess else text


def build_alternation(literals: Iterable[str]) -> str:
    """Return a pattern that matches the longest possible of `literals`."""
    return f"(?:{'|'.join(map(re.escape, sorted(literals, key=len, reverse=True)))})"


def build_word_pattern(words: str) -> str:
    """Return a pattern that matches any of the whitespace-separated `words`."""
    return build_alternation(words.split())


def parse_mapping(entries: str) -> dict[str, str]:
    """Return the whitespace-separated `key=value` entries as a dict. An underscore encodes a space."""
    return dict(entry.replace("_", " ").split("=") for entry in entries.split())


def parse_list_mapping(entries: str) -> dict[str, list[str]]:
    """Return the whitespace-separated `key=value,value` entries as a dict of lists."""
    return {key: forms.split(",") for key, _, forms in (entry.rpartition("=") for entry in entries.split())}
