"""The size of the speech-token model, and which of the seven steps it uses. The defaults suit a laptop."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from saltlib.companions.speech_tokens.guide_format import THRESHOLD, Guide, Score, read_guides
from saltlib.companions.speech_tokens.guides import build_guide
from saltlib.errors import SaltError
from saltlib.hub import get_source_key
from saltlib.models.base_settings import BackboneBase, DropoutRate
from saltlib.settings import Depth, Width
from saltlib.text.hangul import PUNCTUATION
from saltlib.text.schemes import Scheme

if TYPE_CHECKING:
    from saltlib.models.backbone import RawText

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 600  # over a minute of speech; attention is quadratic in it
_NON_HANGUL = re.compile(f"[^가-힣{re.escape(PUNCTUATION)}]")


class SpeechTokenSettings(BackboneBase):
    label: ClassVar[str] = "speech-token model"
    has_fixed_vocabulary: ClassVar[bool] = True
    memory_bytes: ClassVar[int] = 2 * 10**9
    PATHS: ClassVar[set[str]] = {"guides"}
    _SYNTHESIS: ClassVar[set[str]] = {"guide_at_inference"}
    _OMIT_FROM_KEY: ClassVar[set[str]] = {"guides"}  # their content is keyed with each example

    kind: Literal["speech-tokens"]  # the backbone type
    codes: Annotated[int, Field(gt=0, le=65_536)] = 1024  # the number of different speech tokens
    frames_per_token: Depth = 3  # mel frames per speech token
    decoder_channels: Width = 128  # the hidden size of the codec's decoder
    train_decoder: bool = True  # if false, the codec of the start_from arm is frozen
    channels: Annotated[Width, Field(multiple_of=8)] = 128  # the language model's hidden size
    layers: Depth = 3  # the language model's layer count
    heads: Annotated[Depth, Field(multiple_of=4)] = 4  # its attention head count
    history_dropout: DropoutRate = 0.4  # drops previous speech tokens in training, so that the text is used
    reads: Literal["written", "tokens"] = "written"  # the input: raw text, or the scheme's tokens

    guided: bool = False  # train with a reading guide before the text
    guides: str | None = None  # a JSON Lines file, whose guides replace the built ones
    corrupt: Score = 0  # the fraction of the built hints that is corrupted
    threshold: Score = THRESHOLD  # τ, the minimum reliability of a trusted span
    unreliable: Literal["weaken", "drop", "sentence"] = "weaken"  # the policy for a span under τ
    weighting: NonNegativeFloat = 0  # λ₁, the extra loss weight of trusted spans
    internalisation: NonNegativeFloat = 0  # λ₂, the weight of the self-distillation loss
    temperature: PositiveFloat = 2  # the softmax temperature of self-distillation
    # Which sentences get a guide in synthesis.
    guide_at_inference: Literal["never", "risky", "always"] = "never"

    @model_validator(mode="after")
    def _validate_guidance(self) -> Self:
        enabled = [key for key in ("corrupt", "weighting", "internalisation") if getattr(self, key)]
        if self.guide_at_inference != "never":
            enabled.append("guide_at_inference")
        if enabled and not self.guided:
            raise ValueError(f"{enabled[0]} needs guided: true")
        if self.guided and self.reads == "tokens":
            raise ValueError("a guide's offsets are into the written text, so guided needs reads: written")
        if self.guided and not self.internalisation and self.guide_at_inference != "always":
            raise ValueError("without internalisation a guided model needs guide_at_inference: always")
        if self.channels % (2 * self.heads):
            raise ValueError(f"channels={self.channels} must be a multiple of twice heads={self.heads}")
        return self

    def check_scheme(self, scheme: Scheme) -> None:
        if self.reads == "written" and scheme != Scheme(pronounced=False):
            raise SaltError("reads: written goes with the scheme grapheme; any other needs reads: tokens")

    def check_texts(self, texts: Iterable[str]) -> None:
        unused = sorted(self._load_custom_guides().keys() - set(texts))
        if unused:
            note = f"{len(unused):,} of the guides in {self.guides} match no sentence of this corpus"
            logger.warning(f"{note}, and are not used. One is for {unused[0]!r}.")

    def build_raw_text(self, text: str, lexicon: Mapping[str, str], training: bool) -> "RawText":
        from saltlib.models.backbone import RawText

        text = unicodedata.normalize("NFC", text)
        if len(text) > MAX_CHARACTERS:
            raise SaltError(f"a text has {len(text):,} characters, over the limit of {MAX_CHARACTERS}")
        needs_guide = {"never": False, "risky": bool(_NON_HANGUL.search(text)), "always": True}
        if not (self.guided if training else needs_guide[self.guide_at_inference]):
            return RawText(text)
        custom_guide = self._load_custom_guides().get(text)
        # An unedited line of `saltlib guide` is not a correction, so it may be corrupted.
        if custom_guide and (not self.corrupt or custom_guide != build_guide(text, lexicon)):
            return RawText(text, custom_guide)
        return RawText(text, build_guide(text, lexicon, self.corrupt))

    def _load_custom_guides(self) -> dict[str, Guide]:
        return _read_cached_guides(self.guides, get_source_key(self.guides)) if self.guides else {}


@lru_cache(maxsize=4)
def _read_cached_guides(path: str, cache_key: str) -> dict[str, Guide]:
    return read_guides(Path(path))
