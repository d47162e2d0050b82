"""Step 3: the text and the guide as the language model's prefix tokens, and their embeddings.

Positions are counted in cells. A cell is one Hangul syllable, or one run of other characters, with any
punctuation after it. Cell 0 is the leading silence. Cells depend on the raw text alone:

    cell           0   1             2    3    4
    raw text           350           원   이   다.
    pronunciation      삼 배 고 시   붜   니   다
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice, pairwise
from string import printable
from typing import Any, NamedTuple, get_args

import torch
from torch import Tensor, nn

from saltlib.companions.speech_tokens.guide_format import (
    Action,
    Guide,
    GuideSpan,
    SentenceGuide,
    SpanType,
    extract_syllables,
)
from saltlib.files import derive_seed
from saltlib.models.components.segmentation import JAMO_ROW_COUNT, get_jamo_rows, group_syllables
from saltlib.text.hangul import ONSETS, ORTHOGRAPHIC_CODAS, PUNCTUATION, VOWELS, is_syllable, split_syllable
from saltlib.text.scheme_rules import TAG_CHARACTERS
from saltlib.text.schemes import ARBITRARY_TAG, CODA_TAG, INITIAL_TAG, PALATAL_TAG
from saltlib.text.token_parts import align_to_phonemes, get_base_jamo, get_subtoken_names

MAX_POSITIONS = 16  # later positions in a cell, a span or a guide share the last embedding
_CELL_PATTERN = re.compile(f"[가-힣]|[^가-힣\\s{re.escape(PUNCTUATION)}][^가-힣\\s]*")
_SLOT_JAMO = (ONSETS, VOWELS, ORTHOGRAPHIC_CODAS)
_TAGS = INITIAL_TAG + PALATAL_TAG + CODA_TAG + ARBITRARY_TAG
_TAG_NAMES = [f"<{slot}{tag}>" for slot in range(3) for tag in _TAGS]
_SENTENCE_FIELDS = ("normalisation", "language", "script", "mixed_reading")
_ROW_NAMES = [
    *dict.fromkeys(printable + PUNCTUATION + "₩€£¥°"),
    *(f"<byte {value}>" for value in range(128, 256)),
    *_TAG_NAMES,
    *(
        f"<{field} {value}>"
        for field in _SENTENCE_FIELDS
        for value in get_args(SentenceGuide.model_fields[field].annotation)
    ),
    *("<start>", "<pause>", "<foreign risk>"),
]
_ROWS = {name: row for row, name in enumerate(_ROW_NAMES, JAMO_ROW_COUNT)}
_PADDING_ROW = JAMO_ROW_COUNT + len(_ROW_NAMES)
_ROWS_PER_TOKEN = 6  # three jamo and their tags, or a character's bytes
_LEVELS = ("sentence", "span")
_TYPES = (None, *get_args(SpanType))
_ACTIONS = (None, *get_args(Action))


class Cells:
    """The cells of a raw text."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.starts = [match.start() for match in _CELL_PATTERN.finditer(text)]  # of cells 1, 2, ...
        self.contents = [text[start:end] for start, end in pairwise([0, *self.starts, len(text)])]

    def get_index(self, offset: int) -> int:
        """Return the cell of the character at `offset`."""
        return bisect_right(self.starts, offset)

    def assign_syllables(self, start: int, end: int, syllable_count: int) -> list[int]:
        """Return the cell of each syllable of a span. Trailing Hangul, as in 3만, keeps its cell."""
        trailing: list[int] = []
        for index in reversed(range(bisect_left(self.starts, start), bisect_left(self.starts, end))):
            if len(trailing) == syllable_count or not is_syllable(self.text[self.starts[index]]):
                break
            trailing.insert(0, index + 1)
        return [self.get_index(start)] * (syllable_count - len(trailing)) + trailing


class Token(NamedTuple):
    content: Sequence[str]  # a row name, a character, or a syllable's jamo with any tags
    cell: int
    offset: int = 0  # from the start of the cell
    remaining: int = 0  # to its end


class Hint(NamedTuple):
    token: Token
    level: str = "sentence"
    type: SpanType | None = None
    number: int = 0  # of its span
    position: int = 0  # in its span
    action: Action | None = None
    reliability: float = 1


def group_tokens_by_cell(tokens: Sequence[str], phonemes: Sequence[str]) -> list[list[Sequence[str]]]:
    """Return each cell's syllable and trailing punctuation. `phonemes` locate the syllables in `tokens`."""
    groups = group_syllables(tokens)
    syllables = groups
    if not all(group[0] in PUNCTUATION or _is_jamo_syllable(group) for group in groups):
        aligned = [phoneme if phoneme in PUNCTUATION else "" for phoneme in phonemes]
        subtokens = [subtoken for token in tokens for subtoken in get_subtoken_names(token)]
        for subtoken, index in zip(subtokens, align_to_phonemes(tokens, phonemes), strict=True):
            if subtoken not in PUNCTUATION:
                aligned[index] += subtoken
        iterator = iter(aligned)
        syllables = group_syllables(phonemes)
        groups = [list(islice(iterator, len(syllable))) for syllable in syllables]
    cells: list[list[Sequence[str]]] = [[]]
    for group, syllable in zip(groups, syllables, strict=True):
        if syllable[0] in PUNCTUATION:
            cells[-1] += group
        else:
            cells.append([group])
    return cells


def build_text_tokens(cells: Sequence[Sequence[Sequence[str]]]) -> list[Token]:
    """Return a start token, then a token for each item of each cell."""
    return [
        Token(content, index, offset, len(cell) - 1 - offset)
        for index, cell in enumerate([["<start>", *cells[0]], *cells[1:]])
        for offset, content in enumerate(cell)
    ]


def generate_hints(guide: Guide, spans: Sequence[GuideSpan], cells: Cells) -> Iterator[Hint]:
    """Yield the sentence-level hints, then one for each pronounced syllable of `spans`."""
    yield from (Hint(Token(f"<{field} {getattr(guide.sentence, field)}>", 0)) for field in _SENTENCE_FIELDS)
    yield Hint(Token("<foreign risk>", 0), reliability=guide.sentence.foreign_risk)
    yield from (Hint(Token("<pause>", cells.get_index(offset))) for offset in guide.sentence.pauses)
    for number, span in enumerate(spans, 1):
        syllables = extract_syllables(span.hangul)
        indices = cells.assign_syllables(span.start, span.end, len(syllables))
        sizes = Counter(indices)
        for position, (syllable, cell) in enumerate(zip(syllables, indices, strict=True)):
            offset = position - indices.index(cell)
            token = Token(syllable, cell, offset, sizes[cell] - 1 - offset)
            yield Hint(token, "span", span.type, number, position, span.action, span.reliability)


class TextEmbedding(nn.Module):
    """Embeds any character: a syllable as the sum of its jamo, and a rare symbol as that of its bytes."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.content = nn.Embedding(_PADDING_ROW + 1, channels, padding_idx=_PADDING_ROW)
        self.place = _create_zero_embedding(MAX_POSITIONS, channels)
        self.left = _create_zero_embedding(MAX_POSITIONS, channels)
        with torch.no_grad():
            self.content.weight.mul_(0.5)
            # ㄴᶜ starts equal to ㄴ, so that a model trained without tags can be fine-tuned with them.
            self.content.weight[[_ROWS[name] for name in _TAG_NAMES]] = 0

    def forward(self, tokens: Sequence[Token]) -> Tensor:
        token_rows = [_get_rows(token.content) for token in tokens]
        width = max(_ROWS_PER_TOKEN, *map(len, token_rows))
        padded = [rows + [_PADDING_ROW] * (width - len(rows)) for rows in token_rows]
        embedded = self.content(torch.tensor(padded, device=self.content.weight.device)).sum(dim=1)
        embedded = embedded + embed_clamped(self.place, [token.offset for token in tokens])
        return embedded + embed_clamped(self.left, [token.remaining for token in tokens])


class GuideEncoder(nn.Module):
    """Adds an embedding of each field of a hint to its content, and encodes the whole guide.

    It starts near the identity, so that a hint's syllable is initially embedded as it is in the text.
    """

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.level = _create_zero_embedding(len(_LEVELS), channels)
        self.kind = _create_zero_embedding(len(_TYPES), channels)
        self.action = _create_zero_embedding(len(_ACTIONS), channels)
        self.number = _create_zero_embedding(MAX_POSITIONS, channels)
        self.position = _create_zero_embedding(MAX_POSITIONS, channels)
        self.reliability = nn.Parameter(torch.zeros(channels))
        nn.init.normal_(self.level.weight, std=0.3)
        self.encoder = nn.TransformerEncoderLayer(
            channels, heads, channels, 0, batch_first=True, norm_first=True
        )
        for layer in (self.encoder.self_attn.out_proj, self.encoder.linear2):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, guides: Sequence[Sequence[Hint]], content: Tensor) -> list[Tensor]:
        """Return each guide's (hints, channels) encoding. `content` has a row for each hint of each guide."""
        hints = [hint for guide in guides for hint in guide]
        sizes = list(map(len, guides))
        fused = content + content.new_tensor([hint.reliability for hint in hints])[:, None] * self.reliability
        for table, indices in [
            (self.level, [_LEVELS.index(hint.level) for hint in hints]),
            (self.kind, [_TYPES.index(hint.type) for hint in hints]),
            (self.action, [_ACTIONS.index(hint.action) for hint in hints]),
            (self.number, [hint.number for hint in hints]),
            (self.position, [hint.position for hint in hints]),
        ]:
            fused = fused + embed_clamped(table, indices)
        padding = torch.arange(max(sizes), device=fused.device) >= fused.new_tensor(sizes)[:, None]
        padded = nn.utils.rnn.pad_sequence(list(fused.split(sizes)), batch_first=True)
        return list(self.encoder(padded, src_key_padding_mask=padding)[~padding].split(sizes))


def embed_clamped(table: nn.Embedding, indices: Any) -> Tensor:
    """Return the rows of `table` at `indices`, using the last row for any index that is out of range."""
    return table(torch.as_tensor(indices, device=table.weight.device).clamp(max=table.num_embeddings - 1))


def _create_zero_embedding(row_count: int, channels: int) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.zeros(row_count, channels), freeze=False)


def _is_jamo_syllable(group: list[str]) -> bool:
    slots = zip(map(get_base_jamo, group), _SLOT_JAMO, strict=False)
    return len(group) in (2, 3) and all(len(jamo) == 1 and jamo in allowed for jamo, allowed in slots)


def _get_rows(content: Sequence[str]) -> list[int]:
    if not isinstance(content, str):
        slots = [_get_slot_rows(slot, token) for slot, token in enumerate(content) if token]
        empty_coda = [] if any(content[2:]) else [get_jamo_rows("ㅇ", "ㅏ")[2]]
        return [*(rows[0] for rows in slots), *empty_coda, *(row for rows in slots for row in rows[1:])]
    if content in _ROWS:
        return [_ROWS[content]]
    if is_syllable(content):
        return list(get_jamo_rows(*split_syllable(content)))
    return [_ROWS[f"<byte {value}>"] if value > 127 else _ROWS[" "] for value in content.encode()]


@cache
def _get_slot_rows(slot: int, token: str) -> list[int]:
    """Return the rows of a jamo and the paper's tags. Other tokens hash to three of the byte rows."""
    hashed_rows = [_ROWS[f"<byte {128 + derive_seed(slot, token, index) % 128}>"] for index in range(3)]
    tags = token[1:]
    if token[0] not in _SLOT_JAMO[slot] or tags.strip(TAG_CHARACTERS):
        return hashed_rows
    jamo = ["ㅇ", "ㅏ", ""]
    jamo[slot] = token[0]
    tag_rows = hashed_rows if tags.strip(_TAGS) else [_ROWS[f"<{slot}{tag}>"] for tag in tags]
    return [get_jamo_rows(*jamo)[slot], *tag_rows]
