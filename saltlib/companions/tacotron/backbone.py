"""Tacotron 2 as a backbone. The aligner labels its durations and pauses, and guides its attention."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchaudio.models import Tacotron2

from saltlib.audio import BANDS
from saltlib.companions.tacotron.network import (
    SYLLABLE_ROWS,
    DurationGuidedDecoder,
    Position,
    Prosody,
    ProsodyHeads,
    build_positions,
    compute_target_attention,
)
from saltlib.companions.tacotron.settings import TacotronSettings
from saltlib.devices import use_torch_threads
from saltlib.models.backbone import Example, Request
from saltlib.models.components.aligned_backbone import AlignedBackbone, SpeakerTable
from saltlib.models.components.layers import EnvelopeLoss, make_frame_mask
from saltlib.models.components.segmentation import split_sentences


class TacotronOutput(NamedTuple):
    """The model's output for one sentence. The tensors of `prosody` are (1, positions)."""

    positions: list[Position]
    prosody: Prosody
    attention: Tensor  # (steps, positions)
    mel: Tensor


def to_torchaudio_arguments(settings: TacotronSettings) -> dict[str, int]:
    """Return `settings` as the arguments of torchaudio's `Tacotron2`."""
    return {
        "n_mels": BANDS,
        "n_frames_per_step": settings.frames_per_step,
        "encoder_embedding_dim": settings.channels,
        "encoder_n_convolution": settings.encoder_convolutions,
        "decoder_rnn_dim": settings.rnn,
        "attention_rnn_dim": settings.rnn,
        "attention_hidden_dim": settings.attention,
        "attention_location_n_filter": settings.location_filters,
        "attention_location_kernel_size": 2 * settings.location_reach + 1,
        "prenet_dim": settings.prenet,
        "postnet_n_convolution": settings.postnet_convolutions,
        "postnet_embedding_dim": settings.postnet,
    }


class Tacotron(AlignedBackbone):
    mel_mean: Tensor

    def __init__(self, settings: TacotronSettings, vocabulary: list[str]) -> None:
        super().__init__(vocabulary)
        self.settings = settings
        channels = settings.channels
        upstream = Tacotron2(**to_torchaudio_arguments(settings))
        rows = SYLLABLE_ROWS if settings.encoder == "syllable" else len(self.token_ids)
        self.embedding = nn.Embedding(rows, settings.embedding)
        self.widen = nn.Linear(settings.embedding, channels)
        self.encoder = upstream.encoder
        self.decoder = DurationGuidedDecoder(upstream.decoder, settings)
        self.postnet = upstream.postnet
        nn.init.zeros_(self.postnet.convolutions[-1][1].weight)  # the residual starts at zero
        self.heads = ProsodyHeads(channels)
        self.from_prosody = nn.Linear(2, channels)
        self.envelope_loss = EnvelopeLoss(len(self.token_ids))
        self.register_buffer("mel_mean", torch.zeros(BANDS))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # torchaudio's dropout follows these flags, and its batch normalization those of the layers inside.
        self.encoder.training = self.postnet.training = mode and self.settings.convolution_dropout
        return self

    def add_speakers(self, names: Sequence[str]) -> None:
        self.speakers = SpeakerTable(names, self.settings.channels)

    def get_token_tables(self) -> dict[str, int]:
        tables = super().get_token_tables()
        if self.settings.encoder == "syllable":  # its rows are jamo, not tokens
            tables.pop("embedding.weight", None)
        return tables

    def prepare(self, examples: Sequence[Example]) -> None:
        self.fit_speakers(examples, self.mel_mean)
        _, frames = self.fit_aligner(examples)
        if not self.is_fine_tuning:
            self.mel_mean.copy_(frames.mean(dim=0))
            self.envelope_loss.fit(frames)

    def losses(self, batch: Sequence[Example]) -> dict[str, Tensor]:
        stride = self.settings.frames_per_step
        positions = [self._build_positions(example.tokens) for example in batch]
        encoded, is_valid, gaps = self._encode(positions, [example.speaker for example in batch])
        prosody = Prosody.from_durations(self.pad_batch(list(map(self.align_positions, batch))).float(), gaps)
        target = self.load_normalized_mels(batch)
        frames = target.shape[1]
        mask = make_frame_mask(prosody.frames)
        centered = functional.pad((target - self.mel_mean) * mask[..., None], (0, 0, 0, -frames % stride))
        decoded = self.decoder(self._add_prosody(encoded, prosody), is_valid, prosody.frames, centered)
        coarse = decoded.mel[:, :frames] * mask[..., None]
        mel = self._apply_postnet(coarse)

        alignment = compute_target_attention(prosody.frames, decoded.stop.shape[1], stride)
        step_mask = mask[:, ::stride]
        is_finished = ~functional.pad(mask[:, stride::stride], (0, 1))
        divergence = torch.xlogy(alignment, alignment) - alignment * (decoded.attention + 1e-6).log()
        token_ids = torch.cat(list(map(self.get_frame_token_ids, batch))).to(self.device)
        return {
            "decoder": 0.5 * (coarse + self.mel_mean - target).abs().mean(dim=-1)[mask].mean(),
            "mel": 0.5 * (mel - target).abs().mean(dim=-1)[mask].mean(),
            **self.envelope_loss(mel, target, token_ids, mask),
            "listener": self.envelope_loss.compute_classifier_loss(target, token_ids, mask),
            "stop": functional.binary_cross_entropy_with_logits(decoded.stop, is_finished.float()),
            "attention": self.settings.attention_guidance * divergence.sum(dim=-1)[step_mask].mean(),
            **self.heads.compute_losses(encoded, is_valid, gaps, prosody),
        }

    def synthesize(self, requests: Sequence[Request]) -> list[Tensor]:
        mels = []
        for request in requests:
            sentences = split_sentences(request.tokens)
            mels.append(torch.cat([self.decode(tokens, speaker=request.speaker).mel for tokens in sentences]))
        return mels

    @torch.inference_mode()
    @use_torch_threads(1)
    def decode(
        self, tokens: list[str], window_frames: int | None = None, speaker: str = ""
    ) -> TacotronOutput:
        """Return the output for one sentence. `window_frames` overrides the setting."""
        settings = self.settings
        positions = self._build_positions(tokens)
        encoded, _, gaps = self._encode([positions], [speaker])
        prosody = self.heads.predict(encoded, gaps, settings.slowdown, settings.pause_scale)
        window = settings.window_frames if window_frames is None else window_frames
        # Tacotron 2 keeps its pre-net's dropout on, so deterministic output needs a fixed seed.
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(0)
            decoded = self.decoder.generate(self._add_prosody(encoded, prosody), prosody.frames, window)
        mel = self.add_speaker_offset(self._apply_postnet(decoded.mel)[0], speaker)
        return TacotronOutput(positions, prosody, decoded.attention[0], mel)

    def predict_prosody(self, tokens: list[str]) -> tuple[Prosody, Tensor]:
        """Return the heads' unscaled predictions, and the mask of the gap positions."""
        encoded, _, gaps = self._encode([self._build_positions(tokens)], [""])
        return self.heads.predict(encoded, gaps), gaps

    def align_positions(self, example: Example) -> Tensor:
        """Return the aligned frame count of each position."""
        sizes = [position.token_count for position in self._build_positions(example.tokens)]
        return torch.segment_reduce(self.get_durations(example).float(), "sum", lengths=torch.tensor(sizes))

    def _build_positions(self, tokens: list[str]) -> list[Position]:
        encode = self.encode if self.settings.encoder == "tokens" else None
        return build_positions(self.to_subtokens(tokens), encode)

    def _encode(self, batch: list[list[Position]], speakers: list[str]) -> tuple[Tensor, Tensor, Tensor]:
        """Return the (batch, positions, channels) encoding, the non-padding mask and the gap mask."""
        rows = self.pad_batch([torch.tensor([item.rows for item in positions]) for positions in batch], -1)
        gaps = self.pad_batch([torch.tensor([item.is_gap for item in positions]) for positions in batch])
        is_valid = rows[..., 0] >= 0
        lengths = torch.tensor(list(map(len, batch)))
        embedded = self.widen(self.embedding(rows.clamp(min=0)).mean(dim=2)) * is_valid[..., None]
        # torchaudio's encoder requires descending lengths.
        order = lengths.argsort(descending=True, stable=True)
        encoded = self.encoder(embedded[order].mT, lengths[order])[order.argsort()]
        if self.speakers:  # before the heads, so that durations and pauses depend on the speaker
            speaker_embeddings = self.speakers.embedding[self.speakers.get_indices(speakers), None]
            encoded = encoded + speaker_embeddings * is_valid[..., None]
        return encoded, is_valid, gaps

    def _add_prosody(self, encoded: Tensor, prosody: Prosody) -> Tensor:
        features = torch.stack([prosody.frames.log1p() - 2, prosody.boundary], dim=-1)
        return encoded + self.from_prosody(features)

    def _apply_postnet(self, centered: Tensor) -> Tensor:
        return self.mel_mean + centered + self.postnet(centered.mT).mT
