"""The dimensions and synthesis settings of Tacotron 2. The defaults suit a laptop."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from saltlib.errors import SaltError
from saltlib.models.base_settings import BackboneBase, DropoutRate
from saltlib.settings import Depth, Width
from saltlib.text.schemes import Scheme


class TacotronSettings(BackboneBase):
    label: ClassVar[str] = "Tacotron 2"
    learns_speakers: ClassVar[bool] = True
    memory_bytes: ClassVar[int] = 2 * 10**9
    _SYNTHESIS: ClassVar[set[str]] = {"slowdown", "pause_scale", "window_frames"}

    kind: Literal["tacotron2"]  # the backbone type
    encoder: Literal["tokens", "syllable"] = "tokens"  # one position for each token, or for each syllable
    embedding: Width = 64  # the width of a position's embedding
    channels: Annotated[Width, Field(multiple_of=4)] = 128  # the width of the encoder
    encoder_convolutions: Depth = 1  # convolutions before the encoder's LSTM
    rnn: Width = 128  # the decoder's hidden size
    prenet: Width = 64  # the pre-net's hidden size
    attention: Width = 32  # the width of attention's hidden layer
    location_filters: Width = 8  # convolution filters over the previous attention weights
    location_reach: Width = 3  # the half-width of those filters, in positions
    postnet: Width = 64  # the post-net's channel count
    postnet_convolutions: Annotated[Depth, Field(ge=2)] = 2  # the post-net's layer count
    convolution_dropout: bool = False  # Tacotron 2's is 0.5, which slows a short run too much
    frames_per_step: Depth = 4  # mel frames per decoder step
    chunk_steps: NonNegativeInt = 16  # decoder steps per training chunk; 0 is the whole utterance
    history_dropout: DropoutRate = 0.5  # drops previous frames in training, so that the model uses the text
    attention_guidance: NonNegativeFloat = 0.5  # the weight of the guided attention loss
    slowdown: Annotated[float, Field(ge=0.5, le=2)] = 1.0  # scales the predicted durations
    pause_scale: Annotated[float, Field(ge=0, le=4)] = 1.0  # scales the predicted pauses
    window_frames: NonNegativeInt = 24  # the half-width of the attention window; 0 disables it

    def check_scheme(self, scheme: Scheme) -> None:
        if self.encoder == "syllable" and scheme != Scheme(pronounced=scheme.pronounced):
            raise SaltError("backbone.encoder='syllable' does not support tags; use grapheme or phoneme")
