"""The steps before the rules: character canonicalization, and detection of unspoken text.

Canonicalization maps equivalent characters to the one form that the rules match. Unspoken text is emoticons,
decoration, markup and Hanja glosses.
"""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from html.entities import html5

from saltlib.text.hangul import to_compatibility_jamo
from saltlib.text.normalization.numerals import is_multiplication
from saltlib.text.normalization.rules import Match, Segment, build_word_pattern
from saltlib.text.normalization.symbols import HANJA_PATTERN, get_hanja_pronunciation

_VARIANTS = {
    "'": "‘’‚‛′ʼ`´「」〈〉‹›｢｣",
    '"': "“”„‟″『』《》«»〝〞",
    "(": "[{【〔〖［｛",
    ")": "]}】〕〗］｝",
    "-": "‐‑‒–—―−─",
    "~": "∼〜〰",
    ".": "。｡",
    ",": "、､",
    "·": "ㆍ・･‧∙⋅•\u119e\u11a2",  # NFKC converts ㆍ to U+119E
    "…": "…⋯‥",
    "₩": "￦",
    "°": "º˚",
    "주식회사 ": "㈜",
    # Invisible: zero-width spaces and joiners, direction marks, byte-order mark, soft hyphen, selectors.
    "": "\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\u00ad\ufe0e\ufe0f",
    " ": "\u3164",
}
_CANONICAL_FORMS = {variant: form for form, variants in _VARIANTS.items() for variant in variants}
_SUPPORTED_TEXT = re.compile("[ -~가-힣ㄱ-ㅣ°£¥Α-ω]+")
_NON_CANONICAL = re.compile(
    "[\u1100-\u1112][\u1161-\u1175][\u11a8-\u11c2]?|[가-힣][\u11a8-\u11c2]"  # decomposed Hangul
    "|[\u1100-\u115f][\u119e\u11a2]"  # an archaic syllable, whose vowel is not a middle dot
    "|&(?:amp;)?(?:[A-Za-z]{2,8}|#[0-9]{2,6}|#x[0-9A-Fa-f]{2,5});"  # HTML entities
    "|[A-Za-z][\u0300-\u036f]+"  # decomposed accents
    "|[\u2600-\u26ff]\ufe0f"  # a symbol with the emoji selector, which must keep it
    "|[^가-힣ㄱ-ㅣ -Z^_a-z|~]"
)
_CONJOINING_JAMO = re.compile("[\u1100-\u1112\u1161-\u1175\u11a8-\u11c2]")

_INLINE_TAGS = build_word_pattern(
    "a b i u s em strong span font sub sup small big mark code del ins strike abbr cite q"
)
_BLOCK_TAGS = build_word_pattern("""
    br p div li ul ol h1 h2 h3 h4 h5 h6 hr tr td th table tbody thead img body html head title pre blockquote
    center script style section article speak break prosody emphasis
""")
_ATTRIBUTES = r"""(?: [a-z-]{1,30}=(?:"[^"<>]{0,500}"|'[^'<>]{0,500}'|[^ <>]{1,500})){0,20}+ ?/?>"""
_INLINE_MARKUP = rf"(?i:</?{_INLINE_TAGS}{_ATTRIBUTES})|(?<![\d*-])\*{{2,}}+(?!-\d)|\*{{2}}(?![\d*-])|__++"
_BLOCK_MARKUP = (
    rf"(?i:</?{_BLOCK_TAGS}{_ATTRIBUTES}|</[a-z]{{1,20}}>|<[a-z]{{1,20}}(?=/>| [a-z-]+=){_ATTRIBUTES})"
    rf"|<!--.{{0,500}}?-->"
    r"|&(?:amp;)?(?:nbsp|ensp|emsp|thinsp|#160|#x[Aa]0);|(?<=\))\(https?://[^ ()]{1,500}\)"
    r"|(?<!\S)#++(?= )|^>++(?= )"
)

# Shapes, dingbats, and emoji with their modifiers. Many symbols from U+2600 to U+26FF carry meaning
# (♭, ♂, ☢), so only emoji and common ornaments of that block are included.
_ORNAMENTS = "☀-☂★☆☎-☒☔☕☘☚-☟☹-☼♈-♓♠-♬♻♿⚓⚠⚡⚪⚫⚽⚾⛄⛅⛎⛔⛪⛲-⛽※©®™"
_PICTOGRAPH = (
    f"(?:[{_ORNAMENTS}\u2500-\u25ff\u2700-\u2775\u2794-\u27bf\u2b00-\u2bff\u231a-\u23ff\u20e3\ufe0f"
    "\U0001f000-\U0001faff\U000e0020-\U000e007f]|[\u2600-\u26ff]\ufe0f)"
)
_ARROW = "[←→↔⇒⇨⇔↗↘↙↖]|[↑↓]{2,}+|(?<![0-9A-Za-z가-힣%])[↑↓]|[-=]{1,9}+>|<-++(?!\\d)"
_MOUTH = "(?:_{1,20}+|[.,ㅁㅅㅂㅇㅠㅜ0oOvw3ω▽∀-])"
_EMOTICON = (
    rf"\*?\^{_MOUTH}?[\^~*-]\^*+[*vb]?(?![A-Za-z])|>{_MOUTH}?<|(?<![0-9A-Za-z])(?:"
    rf"(?P<eye>[-@+=*;~ㅡㅠㅜㅇㅎㅋ'·$°])(?:_{{1,20}}+|(?<!['$])(?:,\.|[.ㅁㅅㅂ0ω]))(?P=eye)"
    r"|[TtOoUuXx0Q]_++[TtOoUuXx0Q]|T\.T|TT(?! ?[가-힣])|OTL|[Oo]rz)(?![0-9A-Za-z])"
    r"|(?<![0-9A-Za-z])[:;]-?(?:\)++|[(DPp](?![^ .,!?]))"
)
# Parentheses that contain an emoticon or a pictograph, and no pronounceable text: (*´ω`*), (♥).
_BRACKETED_EMOTICON = (
    rf"\((?=[^()]{{0,12}}(?:[\^_;∀≧≦ㅠㅜ\u0361]|·[ω-]|{_PICTOGRAPH}))(?![^()]{{0,12}}[^\W_ㄱ-ㅣω]{{2}})"
    rf"[^()0-9A-NP-SV-Za-np-tyz가-힣{HANJA_PATTERN[1:-1]}]{{1,12}}\)[/ノ╯]?"
)
# A single jamo is a letter name if a particle or a linguistic term follows: ㅋ은, ㅎ 탈락.
_LINGUISTIC_TERM = "자음|모음|받침|글자|발음|소리|초성|중성|종성|탈락|불규칙|축약|자(?:형|로|\\b)"
_CHAT_JAMO = (
    "(?<![ㄱ-ㅣ])(?:[ㅋㅎㅠㅜㅡㄷㅉ]{2,}+|[ㄱ-ㅣ]{0,3}(?:ㅋㅋ|ㅎㅎ|ㅠㅠ|ㅜㅜ)(?<!ㅇㅋㅋ)[ㅋㅎㅠㅜㄱㅌ]*+|[ㅋㅎㅠㅜㅡ]"
    rf"(?![ㄱ-ㅣ]|['\")]?(?:[은는이가을를과와의도]|으?로|이다|입니다)(?![가-힣])"
    rf"|['\")]? ?(?:{_LINGUISTIC_TERM})|, [ㄱ-ㅣ](?![ㄱ-ㅣ])))"
)
_DECORATION = (
    r"(?<![-0-9A-Za-z+#@%&$])(?:\+{3,}+|#{3,}+|@{3,}+|%{3,}+|&{3,}+|\${3,}+)(?![-\d])"
    r"|;;++|={2,}+|-{3,}+|>>++|<<++|\^\^++|(?<![0-9A-Za-z)])\^(?![0-9A-Za-z])"
    r"|(?<![\d*])(?<!\d )\*(?![\d*]| ?(?:버튼|[키표를을]))"
)
_GLOSS = rf"{HANJA_PATTERN}(?:{HANJA_PATTERN}|[ ·,/](?={HANJA_PATTERN})){{0,63}}+"
_UNSPOKEN = re.compile(
    rf"(?P<inline>{_INLINE_MARKUP}|_|(?:(?<=[가-힣])|(?<=[가-힣]['\"])) ?\((?P<gloss>{_GLOSS})\)"
    rf"|(?<=[가-힣]\()(?P<leading_gloss>{_GLOSS})(?:[,·:;] ?| )"
    rf"|(?<!{HANJA_PATTERN})(?P<hanja>{HANJA_PATTERN}{{1,20}}+)(?=\((?P<hangul>[가-힣]+)\)))"
    rf"|{_BLOCK_MARKUP}|(?:{_BRACKETED_EMOTICON}|{_EMOTICON}|{_CHAT_JAMO}"
    rf"|(?![○△□]{{2}}){_PICTOGRAPH}(?<![○△□]{{2}})|(?P<arrow>{_ARROW})|{_DECORATION})"
    rf"(?:{_PICTOGRAPH}|[;^♀♂])*+"
)
# A fast prefilter: every match of `_UNSPOKEN` contains a match of this pattern.
_PREFILTER = re.compile("[^가-힣0-9A-NP-SU-Za-np-z .,?!%]|%%%|OTL|[Oo]rz|T\\.?T")
_PARTICLE = re.compile("(?:[은는이가을를과와의에도만]|으?로|에서|에게|이?[다라나]|입니다)(?![가-힣])")
_JAMO_NAME_LEFT = re.compile(
    "(?:(?:자음|모음|받침|[초중종]성)[은는이가]?|(?<![ㄱ-ㅣ])(?:[ㄱ-ㅣ](?:,|[과와]|이?랑)|(?![ㅋㅎㅠㅜ])[ㄱ-ㅣ]))"
    " ['\"(]?$"
)
# Markdown emphasis opens at the start of a word, unlike the underscores of an identifier: _중요한_.
_EMPHASIS = re.compile(r"(?<!\w)_(?! )[^_]{1,200}+(?<! )_(?![0-9A-Za-z_])")
_CONTEXT_LENGTH = 12


def canonicalize_text(text: str) -> tuple[str, Sequence[int]]:
    """Return the canonical text, and the offset in `text` of each of its positions, including the end."""
    parts: list[str] = []
    offsets: list[int] = []
    position = 0
    for match in _NON_CANONICAL.finditer(text):
        canonical = _canonicalize_cluster(match[0])
        parts += [text[position : match.start()], canonical]
        offsets += range(position, match.start() + bool(canonical))
        offsets += [match.end()] * (len(canonical) - 1)
        position = match.end()
    offsets += range(position, len(text) + 1)
    offsets[0] = 0  # leading invisible characters belong to the first span
    return "".join(parts) + text[position:], offsets


def _canonicalize_cluster(cluster: str) -> str:
    if cluster in _CANONICAL_FORMS:
        return _CANONICAL_FORMS[cluster]
    if cluster.startswith("&"):
        return _decode_entity(cluster)
    if cluster.isspace():
        return " "
    base = cluster[0]
    name = unicodedata.name(base, "")
    decomposition = unicodedata.decomposition(base)
    canonical = unicodedata.normalize("NFKC", cluster)
    # NFKC alone would convert 10² to 102, 1½ to 11/2 and ①② to 12.
    if decomposition.startswith("<super>"):
        return cluster
    if name.startswith("CJK COMPATIBILITY"):
        return canonical
    if decomposition.startswith("<fraction>"):
        return " " + canonical.replace("\u2044", "/")
    if name.startswith(("CIRCLED DIGIT", "CIRCLED NUMBER")):
        return f"({canonical})"
    if "ROMAN NUMERAL" in name and base.isnumeric():
        return f" {unicodedata.numeric(base):.0f}"
    if base.isdecimal():
        return str(unicodedata.decimal(base))
    if name.startswith("LATIN"):
        canonical = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", canonical))
    canonical = _CONJOINING_JAMO.sub(lambda match: to_compatibility_jamo(match[0]), canonical)
    canonical = canonical.replace("\u2215", "/")
    # An unsupported character is preserved, so that the error message reports the original.
    return canonical if _SUPPORTED_TEXT.fullmatch(canonical) else cluster


def _decode_entity(entity: str) -> str:
    """Return the character of an HTML entity. A space stays encoded, so that it is reported as markup."""
    name = entity.removeprefix("&amp;").removeprefix("&") or "amp;"
    character = html.unescape(f"&{name}") if name in html5 or name.startswith("#") else entity
    if character == entity:
        return entity.replace("&amp;", "&")
    return "&nbsp;" if character.isspace() else canonicalize_text(character)[0]


def find_unspoken_segments(text: str, start: int, end: int) -> Iterator[Segment]:
    """Yield the unspoken segments of canonical `text[start:end]`. One between two words becomes a space."""
    if not _PREFILTER.search(text, start, end):
        return
    for match in _UNSPOKEN.finditer(text, start, end):
        if match[0] == "_" and not _is_emphasis_delimiter(text, match.start()):
            continue
        left_context = text[max(0, match.start() - _CONTEXT_LENGTH) : match.start()]
        right_context = text[match.end() : match.end() + _CONTEXT_LENGTH]
        if _is_spoken(match, left_context, right_context):
            continue
        precedes_word = right_context[:1].isalnum() and not _PARTICLE.match(right_context)
        replacement = ""
        if not match["inline"] and left_context[-1:].strip() and precedes_word:
            replacement = ", " if match["arrow"] else " "
        yield Segment(match.start(), match.end(), "unspoken", replacement)


def _is_emphasis_delimiter(text: str, index: int) -> bool:
    previous_index = text.rfind("_", 0, index)
    closes_emphasis = previous_index >= 0 and _EMPHASIS.match(text, previous_index)
    return bool(closes_emphasis or _EMPHASIS.match(text, index))


def _is_spoken(match: Match, left_context: str, right_context: str) -> bool:
    if match[0] == "*":
        return is_multiplication(left_context, right_context)
    gloss = match["gloss"] or match["leading_gloss"]
    if gloss:
        # These parenthesized Hanja add information rather than gloss a word: 3일(月), 김 씨(女).
        if gloss in tuple("月火水木金土日") and re.search(r"\d ?일$", left_context):
            return True
        repeats_word = left_context.rstrip("(").endswith(("여", get_hanja_pronunciation(gloss)))
        return gloss in tuple("男女故株") and not repeats_word
    if match["hanja"]:
        return len(match["hanja"]) != len(match["hangul"])
    if match["arrow"]:
        return bool(re.search(r"\d\S{0,4} ?$", left_context) and re.match(r" ?\d", right_context))
    is_single_jamo = len(match[0]) == 1 and "ㄱ" <= match[0] <= "ㅣ"
    is_whole_text = not (left_context + right_context).strip(" .'\"")
    return is_single_jamo and (is_whole_text or _JAMO_NAME_LEFT.search(left_context) is not None)
