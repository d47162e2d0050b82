"""Text normalization: converts raw text to Hangul syllables, single spaces and plain punctuation."""

from saltlib.text.normalization.spans import Span, find_spans, is_plain, normalize, normalize_readable

__all__ = ["Span", "find_spans", "is_plain", "normalize", "normalize_readable"]
