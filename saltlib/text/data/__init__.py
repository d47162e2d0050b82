"""Loaders for the front end's word lists. Each file's header comment gives its content and source."""

import re
from functools import cache
from pathlib import Path


def _read_without_comments(name: str) -> str:
    return re.sub("#.*", "", Path(__file__).with_name(f"{name}.txt").read_text("utf-8"))


def load_word_list(name: str) -> list[str]:
    """Return the whitespace-separated entries of the file `name`.txt, without comments."""
    return _read_without_comments(name).split()


def load_sections(name: str) -> dict[str, str]:
    """Return the text under each `[section]` line of the file `name`.txt, by section name."""
    return dict(re.findall(r"\[(\w+)\]([^[]*)", _read_without_comments(name)))


@cache
def load_hanja_by_pronunciation() -> dict[str, str]:
    """Return a mapping from each Hangul syllable to a string of the Hanja with that pronunciation."""
    words = load_word_list("hanja")
    return dict(zip(words[::2], words[1::2], strict=True))
