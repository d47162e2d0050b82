"""The specification that a checkpoint stores, from which its model and text front end are rebuilt."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from saltlib.files import compute_digest
from saltlib.migrations import upgrade_model_spec
from saltlib.models.registry import BackboneSettings, build_backbone
from saltlib.models.vocoders.settings import VocoderSettings
from saltlib.settings import Settings
from saltlib.text import normalize, tokenize
from saltlib.text.hangul import is_syllable

if TYPE_CHECKING:
    from saltlib.models.backbone import Backbone, RawText

BUNDLED_VOICE = Path(__file__).with_name("bundled") / "voice.safetensors"  # see MODEL_CARD.md beside it
# It reads the practice corpus and is never retrained, since results on that corpus depend on its audio.
PRACTICE_VOICE = BUNDLED_VOICE.with_name("practice.safetensors")
BUNDLED_VOICES = {"bundled": BUNDLED_VOICE, "practice": PRACTICE_VOICE}  # by their names in a profile


class ModelSpec(Settings):
    """Stored in a checkpoint's metadata under the key "recipe"."""

    backbone: BackboneSettings
    base: str | None  # identifies the pretrained weights that training started from
    vocoder: VocoderSettings
    scheme: dict[str, Any]
    g2p: str
    lexicon: dict[str, str]
    vocabulary: list[str]
    speakers: list[str] = Field(default_factory=list)  # the main speaker first; empty for a single speaker

    def build_model(self) -> "Backbone":
        """Return the untrained backbone."""
        model = build_backbone(self.backbone, self.vocabulary)
        if self.speakers:
            model.add_speakers(self.speakers)
        return model

    def is_stored_in(self, metadata: dict[str, Any]) -> bool:
        """Return whether a checkpoint with `metadata` synthesizes with exactly these settings."""
        # Both are validated, which turns a float field's default of 0 into 0.0.
        stored, current = map(ModelSpec.from_dict, [upgrade_model_spec(metadata), self.model_dump()])
        return compute_digest(stored.model_dump()) == compute_digest(current.model_dump())

    def tokenize(self, text: str) -> list[str]:
        """Return the tokens of `text` in the model's scheme."""
        return tokenize(text, self.scheme, self.g2p, self.lexicon)

    def count_syllables(self, text: str) -> int:
        """Return the syllable count of the normalized `text`, which does not depend on the scheme."""
        return sum(map(is_syllable, normalize(text, self.lexicon)))

    def build_raw_text(self, text: str, training: bool = False) -> "RawText | None":
        """Return the input that the backbone takes in addition to tokens, if any."""
        return self.backbone.build_raw_text(text, self.lexicon, training)
