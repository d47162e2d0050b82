"""A trace of every step from raw text to tokens, rendered as text or HTML."""

import html
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from saltlib.errors import SaltError
from saltlib.text.g2p import RuleApplication, trace_rules
from saltlib.text.normalization import Span, find_spans
from saltlib.text.pronunciation import (
    DEFAULT_ENGINE,
    LexiconLike,
    apply_g2p,
    normalize,
    resolve_lexicon,
    to_ipa,
)
from saltlib.text.schemes import SchemeLike, to_scheme
from saltlib.text.token_parts import VISIBLE_SPACE, split_tags
from saltlib.text.tokenizer import build_tokenizer

_HEADER = ("Step", "Change", "Rule", "Article")
_SPAN_LABELS = {"text": "plain characters", "lexicon": "your lexicon"}
_MAX_COLUMN_WIDTH = 48  # a longer change does not widen the other rows


@dataclass(frozen=True)
class Explanation:
    """The result of `explain`. `spans` index `text`, and `changes` index `normalized` and `pronounced`.

    `pronounced` and `ipa` are None for a scheme that tokenizes the spelling. g2pk reports no `changes`.
    """

    text: str
    spans: list[Span]
    normalized: str
    changes: list[RuleApplication]
    pronounced: str | None
    tokens: list[str]
    ipa: str | None = None

    def to_rows(self) -> list[tuple[str, str, str, str]]:
        """Return (step, change, rule, article) rows. Each step's result follows its changes."""
        rows = [("written", _collapse_whitespace(self.text), "", "")]
        for span in self.spans:
            before = _collapse_whitespace(span.written)
            after = _collapse_whitespace(span.spoken)
            if span.kind == "unspoken":
                rows.append(("", f"{before} → (nothing)", span.kind, ""))
            elif before != after or span.kind == "lexicon":
                label = _SPAN_LABELS.get(span.kind, span.kind) + (", guessed" if span.guessed else "")
                rows.append(("", f"{before} → {after or VISIBLE_SPACE}", label, ""))
        rows.append(("normalised", self.normalized, "", ""))
        for change in self.changes:
            rows.append(("", f"{change.before} → {change.after}", change.rule, str(change.article or "")))
        if self.pronounced is not None:
            rows += [("pronounced", self.pronounced, "", ""), ("IPA", self.ipa or "", "", "")]
        rows.append(("tokens", " ".join(token.replace(" ", VISIBLE_SPACE) for token in self.tokens), "", ""))
        return rows

    def __str__(self) -> str:
        rows = self.to_rows()
        widths = (_measure_terminal_width(change) for step, change, _, _ in rows if not step)
        column_width = max((width for width in widths if width <= _MAX_COLUMN_WIDTH), default=0)
        lines = []
        for step, change, rule, article in rows:
            reason = rule + (f" (article {article})" if article else "")
            padding = " " * (column_width - _measure_terminal_width(change))
            lines.append(f"{step:<12}{change}" if step else f"{'':<14}{change}{padding}  {reason}")
        return "\n".join(line.rstrip() for line in lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        rows = []
        for step, change, rule, article in self.to_rows()[:-1]:
            if step:
                rows.append(_render_cell(step, "th") + _render_cell(change, column_span=3))
            else:
                rows.append("".join(map(_render_cell, ("", change, rule, article))))
        tokens = f'<td colspan="3" style="text-align:left">{render_tokens_html(self.tokens)}</td>'
        rows.append(_render_cell("tokens", "th") + tokens)
        header = "".join(_render_cell(title, "th") for title in _HEADER)
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f'<table lang="ko"><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>'


def explain(
    text: str, scheme: SchemeLike = "salt-n", g2p: str = DEFAULT_ENGINE, lexicon: LexiconLike = None
) -> Explanation:
    """Return each step from `text` to its tokens, with the rule applied. Print it, or display it in Jupyter.

    The arguments are those of `tokenize`, except that `text` is one string.
    """
    if not isinstance(text, str):
        raise SaltError(f"text must be a str, not {type(text).__name__}")
    scheme = to_scheme(scheme)
    lexicon = resolve_lexicon(lexicon)
    normalized = normalize(text, lexicon)
    pronounced = apply_g2p(normalized, g2p, lexicon) if scheme.pronounced else None
    changes = trace_rules(normalized, lexicon)[1] if scheme.pronounced and g2p == "standard" else []
    tokens = build_tokenizer(scheme)(normalized if pronounced is None else pronounced, normalized)
    ipa = None if pronounced is None else to_ipa(pronounced, normalized)
    return Explanation(text, find_spans(text, lexicon), normalized, changes, pronounced, tokens, ipa)


def render_tokens_html(tokens: Iterable[str]) -> str:
    """Return HTML for `tokens`, with tags enlarged and colored so that the superscripts are legible."""
    elements = []
    for untagged, tags in map(split_tags, tokens):
        tags_html = f'<b style="color:#d9480f;font-size:150%;line-height:1">{tags}</b>' if tags else ""
        elements.append(f"<span>{html.escape(untagged.replace(' ', VISIBLE_SPACE))}{tags_html}</span>")
    return f'<span style="font-size:130%;margin-right:1em">{" ".join(elements)}</span>'


def _render_cell(text: str, tag: str = "td", column_span: int = 1) -> str:
    # Jupyter typesets the text between two dollar signs, unless they are in separate elements.
    escaped = html.escape(text).replace("$", "<span>$</span>")
    attribute = f' colspan="{column_span}"' if column_span > 1 else ""
    return f'<{tag}{attribute} style="text-align:left">{escaped}</{tag}>'


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _measure_terminal_width(text: str) -> int:
    composed = unicodedata.normalize("NFC", text)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in composed)
