"""The Korean text front end: normalization, G2P and tokenization. It does not import torch."""

from saltlib.text.explanation import explain
from saltlib.text.pronunciation import ipa, normalize, pronounce
from saltlib.text.schemes import Scheme
from saltlib.text.tokenizer import tokenize

__all__ = ["Scheme", "explain", "ipa", "normalize", "pronounce", "tokenize"]
