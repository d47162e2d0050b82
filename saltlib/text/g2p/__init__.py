"""Grapheme-to-phoneme conversion by the Standard Korean Pronunciation rules (표준 발음법). See `rules.py`."""

from saltlib.text.g2p.rules import SoundChange
from saltlib.text.g2p.standard import RuleApplication, apply_rules, trace_rules

__all__ = ["RuleApplication", "SoundChange", "apply_rules", "trace_rules"]
