"""The paper's G2P engine, g2pk2, with identical output and without its side effects."""

import importlib
import re
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest import mock

from saltlib.text.g2p.analyzer import analyze_morphemes

# Every rule in g2pk2's table rewrites one coda and the space, punctuation or onset after it.
_JUNCTION = re.compile("[\u11a8-\u11c2][^\u1161-\u1175]{0,2}")


def import_g2pk2() -> ModuleType:
    """Return g2pk2's main module, imported with NLTK stubbed out.

    NLTK would download CMUdict, which is needed only for Latin text. Normalized text has none.
    """
    nltk_stubs = {"nltk": mock.Mock(), "nltk.corpus": mock.Mock(**{"cmudict.dict": dict})}
    with mock.patch.dict(sys.modules, nltk_stubs), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its patterns use invalid escape sequences
        return importlib.import_module("g2pk2.g2pk2")


@cache
def load_g2pk() -> Callable[[str], str]:
    """Return g2pk2's pipeline, with its rule table and idioms compiled once."""
    g2pk2 = import_g2pk2()
    rules = [(re.compile(pattern), replacement) for pattern, replacement, _ in g2pk2.parse_table()]
    idiom_lines = Path(str(g2pk2.__file__)).with_name("idioms.txt").read_text("utf-8").splitlines()
    pairs = (line.split("#")[0].strip().split("===") for line in idiom_lines)
    idioms = [(re.compile(pair[0]), pair[1]) for pair in pairs if len(pair) == 2]
    rewrite_junction = cache(partial(_apply_substitutions, rules))

    engine = object.__new__(g2pk2.G2p)  # its constructor may run pip
    engine.mecab = SimpleNamespace(pos=_tag_parts_of_speech)
    engine.cmu = {}
    engine.table = [(_JUNCTION, lambda match: rewrite_junction(match[0]), [])]
    engine.idioms = lambda text, *_: _apply_substitutions(idioms, text)
    return engine


def _tag_parts_of_speech(text: str) -> list[tuple[str, str]]:
    return [(surface, features.partition(",")[0]) for surface, features in analyze_morphemes(text)]


def _apply_substitutions(substitutions: list[tuple[re.Pattern[str], str]], text: str) -> str:
    for pattern, replacement in substitutions:
        if pattern.search(text):
            text = pattern.sub(replacement, text)
    return text
