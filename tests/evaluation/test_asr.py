import platform

import numpy as np
import pytest
import soxr
import torch
import whisper
from hypothesis import given
from hypothesis import strategies as st
from toy_corpus import synthesize_chords

from saltlib import SaltError, cer, speak
from saltlib.audio import SAMPLE_RATE, read_audio
from saltlib.evaluation.asr.network import BatchDecoder, LogitFilter, encode_mels, get_thinned_positions
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.asr.transcriber import ASR_SAMPLE_RATE, Transcriber, get_token_limit, is_loop
from saltlib.evaluation.asr.weights import Float16Linear, Int8Linear, get_whisper_files, load_whisper

TIMESTAMP_BEGIN = 50364
PROMPT = [50258, 50264, 50359, TIMESTAMP_BEGIN]
SENTENCE = "오늘은 날씨가 맑고 따뜻합니다."


@pytest.fixture(scope="module")
def transcriber():
    return Transcriber(ASRSettings(model="tiny", precision="float32"))


@pytest.fixture(scope="module")
def recordings(real_data):
    return [read_audio(path, ASR_SAMPLE_RATE) for path in sorted(real_data.glob("kss/1/*.wav"))[:6]]


@pytest.fixture(scope="module")
def speech():
    return soxr.resample(speak([SENTENCE])[0], SAMPLE_RATE, ASR_SAMPLE_RATE)


def generate_tones(text):
    return synthesize_chords(text, ASR_SAMPLE_RATE).astype(np.float32)


def transcribe_upstream(transcriber, waveform):
    result = transcriber.model.transcribe(waveform, language="ko", temperature=0, fp16=transcriber.fp16)
    return result["text"].strip()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("용돈을 아껴 써라. " * 3, True),
        ("내일 아침에 다시 만나요, 내일 아침에 다시 만나요", True),
        ("아" * 30, True),
        ("네, 네, 네. 하하하하", False),
        ("빨리빨리 와요, 빨리빨리", False),
    ],
)
def test_is_loop_ignores_natural_repetition(text, expected):
    noise = np.random.default_rng(0).normal(size=ASR_SAMPLE_RATE // 2)
    assert is_loop(text, np.pad(noise, 5 * ASR_SAMPLE_RATE)) == expected
    assert not is_loop(text, np.tile(noise, 8))  # long enough to contain the text


@pytest.mark.parametrize("graded", [False, True])
@pytest.mark.parametrize("audio_positions", [1, 150, 501, 1200, 1459, 1460, 1501])
def test_thinned_positions_keep_audio_and_window_length(audio_positions, graded):
    positions, weights = get_thinned_positions(audio_positions, 1500, graded)
    assert (len(positions) < 1500) == (audio_positions <= (1200 if graded else 500))
    assert weights.sum() == 1500
    assert (positions.diff() > 0).all()
    assert positions[:audio_positions].tolist() == list(range(min(audio_positions, 1500)))
    assert weights[:audio_positions].max() == 1


@pytest.mark.slow
@pytest.mark.parametrize("frames", [70, 71, 2990, 3000])
@torch.inference_mode()
def test_network_matches_upstream_logits(frames):
    model = load_whisper("tiny")
    mel = whisper.log_mel_spectrogram(generate_tones("나무 바다.")).repeat(1, 50)[:, :frames]
    tokens = torch.tensor([[*PROMPT, 4296]])
    expected = model(whisper.pad_or_trim(mel, 3000)[None], tokens)[0]
    decoder = BatchDecoder(model, [encode_mels(model, [mel], thinned=False)])
    logits = torch.cat([decoder.feed(chunk) for chunk in tokens.split([3, 1, 1], 1)], 1)
    torch.testing.assert_close(logits[0], expected, atol=2e-3, rtol=0)


@pytest.mark.slow
@torch.inference_mode()
def test_thinned_padding_preserves_whisper_small_probabilities(speech):
    small = Transcriber(ASRSettings(model="small", precision="float32"))
    mel = whisper.log_mel_spectrogram(speech)
    ids = [*small.tokenizer.sot_sequence_including_notimestamps, *small.tokenizer.encode(f" {SENTENCE}")]
    model = small.model.float().cpu()
    options = [(False, False), (True, False), (True, True)]
    decoder = BatchDecoder(model, [encode_mels(model, [mel], *option) for option in options])
    full, *approximations = decoder.feed(torch.tensor([ids] * 3))[:, 3:].log_softmax(dim=-1)
    for approximation in approximations:
        assert 0 < (full.exp() * (full - approximation)).sum(dim=-1).mean() < 0.003


@pytest.mark.parametrize(
    ("model", "precision", "experiment_key", "per_clip_key"),
    [
        ("small", "int8", True, "graded"),
        ("turbo", "bfloat16", True, "graded"),
        ("large-v3", "int8", "graded", "graded"),
        ("large-v3", "bfloat16", "graded", "graded"),
        ("large-v3", "float16", False, False),
        ("large-v3", "float32", False, False),
        ("tiny", "int8", False, False),
    ],
)
def test_cache_key_holds_resolved_padding(model, precision, experiment_key, per_clip_key):
    settings = ASRSettings(model=model)
    assert settings.get_cache_key(precision)[1] == experiment_key
    assert settings.to_per_clip_settings().get_cache_key(precision)[1] == per_clip_key
    assert ASRSettings(model=model, padding="full").to_per_clip_settings().padding == "full"


@pytest.mark.slow
@pytest.mark.parametrize("thinned", [False, True])
@torch.inference_mode()
def test_batched_encoding_matches_single_encoding(thinned):
    model = load_whisper("tiny")
    texts = ("나.", "바다 하늘 강물 사람.", "나무 소리.")
    mels = [whisper.log_mel_spectrogram(generate_tones(text)) for text in texts]
    tokens = torch.tensor([PROMPT] * 3)
    logits = []
    for groups in ([mels], [[mel] for mel in mels]):
        decoder = BatchDecoder(model, [encode_mels(model, group, thinned) for group in groups])
        decoder.feed(tokens[:, :3])
        decoder.keep_rows([0, 2])
        logits.append(decoder.feed(tokens[:2, 3:]))
    torch.testing.assert_close(*logits, atol=2e-3, rtol=0)


@pytest.mark.slow
@torch.inference_mode()
def test_network_and_logit_filter_do_not_synchronize_in_half_precision():
    """Meta tensors have no values, so any operation that would synchronize with a GPU fails on them."""
    model = load_whisper("tiny")
    del model.alignment_heads  # sparse, and unused here
    model.to("meta")
    for module in model.modules():
        if isinstance(module, torch.nn.Linear | torch.nn.Conv1d | torch.nn.Embedding):
            module.half()
    logit_filter = LogitFilter(whisper.decoding.DecodingTask(model, whisper.DecodingOptions(language="ko")))
    mels = [torch.zeros(80, 70), torch.zeros(80, 300)]
    decoder = BatchDecoder(model, [encode_mels(model, mels, thinned=True)])
    tokens = torch.zeros(2, 3, dtype=torch.long, device="meta")
    decoder.feed(tokens)
    decoder.keep_rows([1])
    logits = logit_filter.apply(decoder.feed(tokens[:1, :1])[:, -1], tokens[:1])
    assert (logits.shape, logits.dtype) == ((1, 51_865), torch.float32)


@pytest.mark.slow
@given(
    st.lists(
        st.lists(st.sampled_from([220, 4296, 50364, 50400, 50401, 51864]), min_size=5, max_size=5),
        min_size=1,
        max_size=4,
    ),
    st.integers(0, 5),
    st.floats(-4, 4),
)
def test_logit_filter_matches_upstream(transcriber, rows, length, timestamp_bias):
    sampled = torch.tensor(rows)[:, :length]
    # The filter never produces decreasing timestamps.
    sampled = torch.where(sampled >= TIMESTAMP_BEGIN, sampled.cummax(dim=1).values, sampled)
    logits = 3 * torch.randn(len(rows), 51_865, generator=torch.Generator().manual_seed(length))
    logits[:, TIMESTAMP_BEGIN:] += timestamp_bias
    device = transcriber.model.device
    filtered = transcriber.logit_filter.apply(logits.to(device), sampled.to(device)).cpu()
    tokens = torch.cat([torch.tensor([transcriber.task.initial_tokens] * len(rows)), sampled], dim=1)
    for upstream_filter in transcriber.task.logit_filters:
        upstream_filter.apply(logits, tokens)
    assert torch.equal(filtered, logits)


@pytest.mark.slow
def test_transcriber_matches_upstream(transcriber, recordings):
    expected = [transcribe_upstream(transcriber, waveform) for waveform in recordings]
    assert transcriber.transcribe(recordings) == expected


@pytest.mark.slow
def test_transcriber_decodes_audio_longer_than_one_window(transcriber, recordings):
    waveform = np.concatenate([recordings[0], np.zeros(29 * ASR_SAMPLE_RATE, np.float32), recordings[1]])
    assert transcriber.transcribe([waveform]) == [transcribe_upstream(transcriber, waveform)]


@pytest.mark.slow
@torch.inference_mode()
def test_graded_long_form_reuses_first_window_and_skips_full_encoder(speech, monkeypatch):
    small = Transcriber(ASRSettings(model="small", padding="graded"))
    monkeypatch.setattr(small.model.encoder, "forward", lambda mel: pytest.fail("ran the full encoder"))
    [first_window] = small.create_decoder([speech]).groups
    assert cer([SENTENCE], [small._decode_long_form(speech, False).text]) < 0.2
    assert cer([SENTENCE], [small._decode_long_form(speech[::-1].copy(), False, first_window).text]) < 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("padding", "seconds", "needs_window"),
    [("graded", 4.23, False), ("graded", 4.5, True), ("full", 4.23, True)],
)
def test_graded_padding_skips_window_shorter_than_syllable(
    transcriber, monkeypatch, padding, seconds, needs_window
):
    monkeypatch.setattr(transcriber, "padding", padding)
    tokenizer = transcriber.tokenizer
    end = TIMESTAMP_BEGIN + 210  # 4.2 s
    tokens = [TIMESTAMP_BEGIN, *tokenizer.encode(" 네"), end, end, tokenizer.eot]
    assert transcriber._parse_tokens(tokens, seconds) == (None if needs_window else ("네", False))


@pytest.mark.slow
def test_transcriber_output_is_bounded_and_independent_of_batch(transcriber):
    waveforms = [generate_tones("나."), generate_tones("바다 하늘."), np.zeros(8000, np.float32)]
    texts = transcriber.transcribe(waveforms)
    assert texts == [transcriber.transcribe([waveform])[0] for waveform in waveforms]
    for text, waveform in zip(texts, waveforms, strict=True):
        assert len(transcriber.tokenizer.encode(text)) <= get_token_limit(waveform) + 1


@pytest.mark.slow
def test_transcriber_retries_loop_without_silence_and_keeps_persistent_loop(transcriber, speech, monkeypatch):
    waveform = np.pad(speech, 3 * ASR_SAMPLE_RATE)
    decode_batch = transcriber._decode_batch
    loop = "날씨가 맑고 " * 12
    retry_lengths = []

    def loop_except_on_first_retry(decoder, waveforms, is_retry, on_work):
        retry_lengths.append(is_retry and len(waveforms[0]))
        results = decode_batch(decoder, waveforms, is_retry, on_work)
        return results if len(retry_lengths) == 2 else [results[0]._replace(text=loop)]

    monkeypatch.setattr(transcriber, "_decode_batch", loop_except_on_first_retry)
    [recovered] = transcriber.generate_hypotheses([waveform])
    [persistent] = transcriber.generate_hypotheses([waveform])
    assert recovered.looped
    assert recovered.first_pass == loop
    assert cer([SENTENCE], [recovered.text]) < 0.5
    assert 0 < retry_lengths[1] < len(speech) + ASR_SAMPLE_RATE
    assert persistent[:2] == (loop, True)


@pytest.mark.slow
def test_transcriber_does_not_loop_after_long_silence(recordings):
    padded = np.pad(recordings[2], (20 * ASR_SAMPLE_RATE, 0))
    unpadded_text, padded_text = Transcriber(ASRSettings()).transcribe([recordings[2], padded])
    assert cer([unpadded_text], [padded_text]) < 0.3


@pytest.mark.slow
@torch.inference_mode()
def test_loss_matches_upstream_and_reference_does_not_affect_text(transcriber):
    waveform = generate_tones("나무 바다.")
    hypotheses = transcriber.generate_hypotheses([waveform] * 3, ["나무 바다.", "<|endoftext|>", "뷁" * 500])
    tokenizer = transcriber.tokenizer
    prompt = list(tokenizer.sot_sequence_including_notimestamps)
    tokens = torch.tensor([*prompt, *tokenizer.encode(" 나무 바다."), tokenizer.eot])
    mel = whisper.pad_or_trim(transcriber._compute_mel(waveform), 3000)
    logits = load_whisper("tiny")(mel[None], tokens[None, :-1])[0, len(prompt) - 1 :]
    expected = torch.nn.functional.cross_entropy(logits, tokens[len(prompt) :], reduction="sum")
    assert hypotheses[0].loss == pytest.approx(expected.item(), rel=1e-3)
    assert hypotheses[2].loss is None
    assert len({hypothesis.text for hypothesis in hypotheses}) == 1


@pytest.mark.slow
def test_runaway_audio_of_short_text_has_loss_of_first_window(transcriber):
    window = np.pad(generate_tones("나무 바다."), (0, 30 * 16_000))[: 30 * 16_000]
    waveforms = [window, np.pad(window, (0, 16_000)), np.pad(window, (0, 16_000))]
    first, runaway, paragraph = transcriber.generate_hypotheses(
        waveforms, ["나무 바다.", "나무 바다.", "나무 " * 40]
    )
    assert runaway.loss == pytest.approx(first.loss, rel=1e-3)
    assert paragraph.loss is None


@pytest.mark.skipif(
    platform.machine().lower() not in ("x86_64", "amd64") or torch.cuda.is_available(),
    reason="int8 requires x86",
)
@torch.inference_mode()
def test_int8_linear_is_accurate_at_every_input_scale():
    torch.manual_seed(0)
    linear = torch.nn.Linear(768, 64)
    hidden = torch.randn(1, 3, 768) * torch.tensor([[0.1], [1], [1000]]) + 0.05
    expected = linear(hidden)
    assert ((Int8Linear(linear)(hidden) - expected).norm(dim=-1) < 0.03 * expected.norm(dim=-1)).all()


@pytest.mark.slow
@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="int8 requires x86")
@torch.inference_mode()
def test_quantized_decoder_approximates_float32_decoder():
    models = [load_whisper("tiny", "int8", quantize_decoder) for quantize_decoder in (False, True)]
    assert [isinstance(model.decoder.blocks[0].mlp[0], Int8Linear) for model in models] == [False, True]
    encoded = encode_mels(models[0], [whisper.log_mel_spectrogram(generate_tones("나무"))], thinned=True)
    expected, logits = (BatchDecoder(model, [encoded]).feed(torch.tensor([PROMPT])) for model in models)
    assert (logits.softmax(-1) - expected.softmax(-1)).abs().max() < 0.1


@pytest.mark.slow
@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="int8 requires x86")
@torch.inference_mode()
def test_packed_decoder_matches_float32_decoder():
    models = [load_whisper("tiny", precision) for precision in ("float32", "int8")]
    assert isinstance(models[1].decoder.output_projection, Float16Linear)
    encoded = encode_mels(models[0], [whisper.log_mel_spectrogram(generate_tones("나무"))], thinned=True)
    logits = [BatchDecoder(model, [encoded]).feed(torch.tensor([PROMPT])) for model in models]
    torch.testing.assert_close(*logits, atol=1e-3, rtol=0)


@pytest.mark.slow
def test_load_whisper_accepts_name_hub_id_directory_and_official_file(tmp_path):
    model = load_whisper("tiny")
    torch.save({"dims": vars(model.dims), "model_state_dict": model.state_dict()}, tmp_path / "tiny.pt")
    for name in ("openai/whisper-tiny", get_whisper_files("tiny")[0].parent, tmp_path / "tiny.pt"):
        torch.testing.assert_close(load_whisper(str(name)).state_dict(), model.state_dict())


@pytest.mark.slow
def test_load_whisper_rejects_missing_or_corrupt_weights(tmp_path):
    with pytest.raises(SaltError, match=r"config\.json"):
        load_whisper(str(tmp_path))
    (tmp_path / "config.json").write_bytes(get_whisper_files("tiny")[0].read_bytes())
    (tmp_path / "model.safetensors").write_bytes(b"truncated")
    with pytest.raises(SaltError, match="not a complete Whisper model"):
        load_whisper(str(tmp_path))
