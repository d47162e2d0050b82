"""The architecture and synthesis settings of the small voice."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from saltlib.models.base_settings import BackboneBase, DropoutRate
from saltlib.settings import Depth, Width

NO_POSTPROCESSING = {"pitch_range": 1.0, "pitch_smoothing": 0.0, "contrast": 0.0, "evenness": 0.0}


class SmallVoiceSettings(BackboneBase):
    label: ClassVar[str] = "small voice"
    learns_speakers: ClassVar[bool] = True
    gpu_memory_bytes: ClassVar[int | None] = 2 * 10**9  # an unmeasured bound, mostly CUDA's context
    _SYNTHESIS: ClassVar[set[str]] = {"slowdown", "stand_ins", "break_threshold", *NO_POSTPROCESSING}
    _OMIT_FROM_KEY_IF_DEFAULT: ClassVar[set[str]] = {"align_tags", "intonation_channels", "bfloat16"}

    kind: Literal["small"] = "small"  # the backbone type
    members: Depth = 1  # networks in the ensemble, whose outputs are averaged
    channels: Width = 128  # the hidden size
    states: Annotated[int, Field(ge=1, le=12)] = 6  # HMM states per phone
    encoder_blocks: Depth = 3  # layers over the tokens
    decoder_blocks: Depth = 2  # layers over the frames
    encoder_dropout: DropoutRate = 0.3  # the encoder's dropout rate
    decoder_dropout: DropoutRate = 0.15  # the decoder's dropout rate
    intonation_channels: Literal[0] | Width = 0  # the hidden size of the prosody network; 0 omits it
    phrase_breaks: bool = False  # predict pauses between words, and condition the encoder on them
    bfloat16: bool = False  # train in bfloat16 if the hardware supports it
    align_tags: bool = True  # if false, every scheme uses the alignment of its untagged tokens
    slowdown: Annotated[float, Field(ge=0.5, le=2)] = 1.25  # scales the predicted durations
    pitch_range: Annotated[float, Field(ge=0, le=3)] = 1.3  # scales the F0 contour around its median
    pitch_smoothing: Annotated[float, Field(ge=0, le=20)] = 1.5  # a Gaussian's sigma, in frames
    contrast: Annotated[float, Field(ge=0, le=1)] = 0.25  # postfilter strength, for formants and transitions
    evenness: Annotated[float, Field(ge=0, le=1)] = 0  # moves duration from long tokens to short ones
    # With phrase_breaks, the probability over which a space becomes a pause.
    break_threshold: Annotated[float, Field(gt=0, le=1)] = 0.5
    stand_ins: dict[str, str] = Field(default_factory=dict)  # fallbacks for tokens too rare to be trained

    @model_serializer(mode="wrap")
    def _omit_unused_phrasing(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Return the fields. Omitting these keeps the keys of earlier runs and results directories valid."""
        omitted = () if self.phrase_breaks else ("phrase_breaks", "break_threshold")
        return {name: value for name, value in serialize(self).items() if name not in omitted}

    def get_synthesis_key_fields(self) -> dict[str, Any]:
        disabled = {name for name, value in NO_POSTPROCESSING.items() if getattr(self, name) == value}
        return self.model_dump(include=self._SYNTHESIS - disabled)

    @property
    def nominal_precision(self) -> str:
        return "bfloat16" if self.bfloat16 else "float32"
