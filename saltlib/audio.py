"""Audio I/O, and the log-mel spectrogram that Vocos and F5-TTS use."""

import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from saltlib.errors import SaltError
from saltlib.files import compute_file_digest, write_bytes

AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".aiff", ".aif", ".pcm")
PCM_FORMAT = {"format": "RAW", "subtype": "PCM_16", "samplerate": 16_000, "channels": 1}  # KsponSpeech's
MAX_M4A_MINUTES = 10  # an .m4a file is decoded into memory
SAMPLE_RATE = 24_000
FFT_SIZE = 1024
HOP = 256
BANDS = 100
FRAME_RATE = SAMPLE_RATE / HOP
WINDOW = np.hanning(FFT_SIZE + 1)[:-1].astype(np.float32)


class AudioReadError(SaltError):
    """An audio file cannot be decoded. `reason` is the cause without the path."""

    def __init__(self, path: str | Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"cannot read the audio in {self.path}: {self.reason}"


def read_audio(path: str | Path, rate: int = SAMPLE_RATE) -> np.ndarray:
    """Return the audio in `path` as a mono float32 waveform, resampled to `rate`."""
    with open_audio(path) as file:
        waveform = to_mono(file.read(dtype="float32", always_2d=True))
        return waveform if file.samplerate == rate else soxr.resample(waveform, file.samplerate, rate)


def write_audio(path: str | Path, samples: np.ndarray) -> None:
    """Write a 24 kHz waveform to `path` as 16-bit WAV."""
    buffer = io.BytesIO()  # libsndfile would report a full disk only as a failed assertion
    soundfile.write(buffer, samples, SAMPLE_RATE, "PCM_16", format="WAV")
    write_bytes(path, buffer.getvalue())


def audio_seconds(path: str | Path) -> float:
    """Return the duration of an audio file in seconds."""
    with open_audio(path) as file:
        return file.frames / file.samplerate


def to_mono(samples: np.ndarray) -> np.ndarray:
    """Return the channel mean of (frames, channels) samples, after correcting inverted polarity."""
    if samples.shape[1] > 1 and len(samples):
        centered = samples - samples.mean(axis=0)
        gram = centered.T @ centered
        loudest = gram.diagonal().argmax()
        is_inverted = gram[loudest] < -0.5 * np.sqrt(gram.diagonal() * gram[loudest, loudest])
        samples = np.where(is_inverted, -samples, samples)
    return samples.mean(axis=1)


def compute_sample_digest(samples: np.ndarray, sample_rate: int) -> str:
    """Return a hash of (frames, channels) float32 samples that is independent of the file format."""
    hasher = hashlib.sha256(f"{sample_rate} {samples.shape}".encode())
    hasher.update(samples.data)
    return hasher.hexdigest()[:16]


@contextmanager
def open_audio(path: str | Path) -> Iterator[soundfile.SoundFile]:
    """Yield `path` opened for reading. Decoding errors in the block raise `AudioReadError`."""
    try:
        suffix = Path(path).suffix.lower()
        source: Any = path
        if suffix == ".m4a" and Path(path).is_file():
            source = io.BytesIO(_decode_m4a(Path(path), compute_file_digest(path)))
        with soundfile.SoundFile(source, **(PCM_FORMAT if suffix == ".pcm" else {})) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise AudioReadError(path, error.error_string) from error


@lru_cache(maxsize=1)  # a long recording is opened once for each of its segments
def _decode_m4a(path: Path, content_digest: str) -> bytes:
    """Return the audio as an in-memory WAV file, since libsndfile cannot decode AAC."""
    seconds = 0.0
    blocks = []
    for block, sample_rate, header_seconds in read_m4a_blocks(path):
        seconds += len(block) / sample_rate
        if max(seconds, header_seconds) > 60 * MAX_M4A_MINUTES:
            raise AudioReadError(path, f"an .m4a file may last {MAX_M4A_MINUTES} minutes; use WAV")
        blocks.append(block)
    if not blocks or seconds < 0.95 * header_seconds:
        raise AudioReadError(path, "the file is truncated")
    buffer = io.BytesIO()
    soundfile.write(buffer, np.concatenate(blocks), sample_rate, "FLOAT", format="WAV")
    return buffer.getvalue()


def read_m4a_blocks(path: Path) -> Iterator[tuple[np.ndarray, int, float]]:
    """Yield (frames, channels) samples, each time with the sample rate and the header's duration."""
    import av

    try:
        # With an explicit format, a playlist named .m4a cannot make FFmpeg open other files.
        with path.open("rb") as file, av.open(file, "r", format="mp4") as container:
            if not container.streams.audio:
                raise AudioReadError(path, "it has no audio stream")
            stream = container.streams.audio[0]
            header_seconds = float((stream.duration or 0) * (stream.time_base or 0))
            resampler = av.AudioResampler("fltp", frame_size=2**16)
            for frame in chain(container.decode(stream), [None]):  # None flushes the resampler
                for block in resampler.resample(frame):
                    yield block.to_ndarray().T, block.rate, header_seconds
    except (av.FFmpegError, OSError) as error:
        raise AudioReadError(path, str(error.strerror)) from error


def is_truncated(file: soundfile.SoundFile, frames_read: int) -> bool:
    """Return whether over 5% of the length in the header is missing. An MP3's length is an estimate."""
    # libsndfile reports a truncated WAV only in its log. A WAV written to a pipe declares about 2³¹ bytes.
    sizes = re.search(r"^data : (\d+) \(should be (\d+)\)", file.extra_info, re.MULTILINE)
    data_fraction = int(sizes[2]) / int(sizes[1]) if sizes and 0 < int(sizes[1]) < 2 * 10**9 else 1
    return min(data_fraction, frames_read / file.frames) < 0.95


@cache
def get_mel_filters() -> np.ndarray:
    """Return the (frequencies, bands) filter bank: triangles on the HTK mel scale, each peaking at 1."""
    edges = 700 * np.expm1(np.linspace(0, np.log1p(SAMPLE_RATE / 2 / 700), BANDS + 2))
    frequencies = np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)
    triangles = [np.interp(frequencies, edges[band : band + 3], [0, 1, 0]) for band in range(BANDS)]
    return np.stack(triangles, axis=1).astype(np.float32)


def compute_log_mel(samples: np.ndarray) -> np.ndarray:
    """Return the (frames, bands) natural-log mel magnitudes of a 24 kHz waveform."""
    padded = np.pad(samples, FFT_SIZE // 2, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, FFT_SIZE)[::HOP]
    magnitudes = np.abs(np.fft.rfft(frames * WINDOW))
    # Unlike a BLAS product, einsum gives the same bits with any number of threads.
    return np.log(np.einsum("tf,fb->tb", magnitudes, get_mel_filters()).clip(min=1e-5)).astype(np.float32)
