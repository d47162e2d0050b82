"""F5-TTS against the upstream package, and each known way to load or call it incorrectly."""

import os
import random
import re
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn.utils.rnn import pad_sequence
from toy_corpus import PROJECT, synthesize_chords

from saltlib import SaltError, tokenize
from saltlib.audio import compute_log_mel
from saltlib.devices import get_device
from saltlib.doctor.random_weights import TINY, build_upstream_cfm, write_f5
from saltlib.experiment.profile import load_profile
from saltlib.models.backbone import Example, Prompt, Request
from saltlib.models.f5.settings import F5Settings
from saltlib.models.registry import build_backbone
from saltlib.text.schemes import PAPER_SCHEMES, to_scheme

pytestmark = pytest.mark.slow  # importing f5_tts takes over ten seconds
DEVICE = get_device()
torch.backends.cudnn.allow_tf32 = False  # so that float32 is exact on a GPU too
PREFIX = "ema_model.transformer."
EMBEDDING = f"{PREFIX}text_embed.text_embed.weight"


@pytest.fixture(scope="module")
def base_path(tmp_path_factory):
    return write_f5(tmp_path_factory.mktemp("f5") / "tiny.safetensors")


def build_model(path, scheme="salt-vcp", **overrides):
    defaults = {"variant": "base", "precision": "float32", "sampling_steps": 4, "compile": False}
    torch.manual_seed(0)
    settings = F5Settings(kind="f5", weights=str(path), **defaults | overrides)
    return build_backbone(settings, to_scheme(scheme).vocabulary).to(DEVICE)


def build_perturbed_model(path, **overrides):
    """Return a model whose trainable weights differ from their initial values, as after training."""
    model = build_model(path, **overrides).eval()
    for weight in model.get_checkpoint_state().values():
        weight += 0.02 * torch.randn_like(weight)
    return model


def export_to_upstream(model, variant, directory):
    """Return the exported `model`, loaded by upstream's loader."""
    from f5_tts.infer.utils_infer import load_checkpoint
    from f5_tts.model.utils import get_tokenizer

    model.export(directory / "model.safetensors", step=1)
    token_ids, token_count = get_tokenizer(str(directory / "vocab.txt"), "custom")
    upstream = build_upstream_cfm(TINY, variant, token_count, vocab_char_map=token_ids)
    return load_checkpoint(upstream, str(directory / "model.safetensors"), "cpu", torch.float32).eval()


def build_request(text, prompt_text):
    mel = compute_log_mel(synthesize_chords(prompt_text, 24_000))
    prompt = Prompt(tokenize(prompt_text, "salt-vcp"), len(prompt_text), mel)
    return Request(tokenize(text, "salt-vcp"), len(text), prompt)


@pytest.fixture(scope="module")
def requests():
    pairs = [("가방", "나무"), ("안녕 친구 시간이야", "바다 하늘"), ("네", "강물 소리 마음")]
    return [build_request(*pair) for pair in pairs]


@pytest.fixture(scope="module")
def batch(requests, tmp_path_factory):
    directory = tmp_path_factory.mktemp("mels")
    examples = []
    for index, prompt in enumerate(request.prompt for request in requests):
        np.save(directory / f"{index}.npy", prompt.mel)
        examples.append(Example(str(index), prompt.tokens, len(prompt.mel), directory / f"{index}.npy"))
    return examples


def call_with_seed(function, *arguments, seed=0, **options):
    torch.manual_seed(seed)
    random.seed(seed)
    return function(*arguments, **options)


def list_gradients(model):
    return [weight.grad for weight in model.parameters() if weight.requires_grad]


def test_log_mel_matches_upstream():
    waveform = synthesize_chords("나무 바다.", 24_000).astype(np.float32)
    expected = build_upstream_cfm().mel_spec(torch.from_numpy(waveform)[None])[0].T.numpy()
    np.testing.assert_allclose(compute_log_mel(waveform), expected, atol=2e-3)


@pytest.mark.parametrize("variant", ["base", "v1"])
def test_loss_matches_upstream(base_path, batch, tmp_path, variant):
    model = build_perturbed_model(base_path, variant=variant)
    upstream = export_to_upstream(model, variant, tmp_path).to(DEVICE)
    mels = pad_sequence([torch.from_numpy(example.mel()) for example in batch], batch_first=True).to(DEVICE)
    tokens = [example.tokens for example in batch]
    lengths = torch.tensor([example.frames for example in batch], device=DEVICE)
    for seed in range(4):  # these cover both kept and dropped conditions
        expected = call_with_seed(upstream, mels, tokens, lens=lengths, seed=seed)[0]
        loss = call_with_seed(model.losses, batch, seed=seed)["flow"]
        torch.testing.assert_close(loss, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("variant", "steps"), [("base", 32), ("v1", 4), ("base", 7)])
def test_batched_sampling_matches_unbatched_upstream(
    base_path, requests, tmp_path, monkeypatch, variant, steps
):
    monkeypatch.setattr("saltlib.models.f5.backbone.CPU_MIN_LENGTH_RATIO", 0)  # one batch, as on a GPU
    model = build_perturbed_model(base_path, variant=variant, sampling_steps=steps)
    upstream = export_to_upstream(model, variant, tmp_path)
    for request, mel in zip(requests, model.synthesize(requests), strict=True):
        prompt = request.prompt
        expected, _ = upstream.sample(
            torch.from_numpy(prompt.mel)[None],
            [[*prompt.tokens, " ", *request.tokens]],
            len(prompt.mel) + len(mel),
            steps=steps,
            cfg_strength=2,
            sway_sampling_coef=-1,
            seed=0,
        )
        torch.testing.assert_close(mel.cpu(), expected[0, len(prompt.mel) :], atol=1e-4, rtol=0)


def test_variant_affects_output_and_is_required_for_files(base_path, requests):
    base, v1 = (build_model(base_path, variant=name).synthesize(requests[:1])[0] for name in ("base", "v1"))
    assert (base - v1).abs().max() > 1e-2
    missing = {"weights": str(base_path)}
    conflicting = {"weights": "x/F5TTS_v1_Base/model.safetensors", "variant": "base"}
    for values in (missing, conflicting):
        with pytest.raises(SaltError, match="variant"):
            F5Settings.from_dict({"kind": "f5", **values})


@pytest.mark.parametrize(
    ("name", "file_stem", "rotary_head_count", "masks_padding"),
    [("F5TTS_Base", "model_1200000", 1, False), ("F5TTS_v1_Base", "model_1250000", None, True)],
)
def test_hub_name_selects_file_and_flags(
    base_path, monkeypatch, name, file_stem, rotary_head_count, masks_padding
):
    hub = {("SWivid/F5-TTS", f"{name}/{file_stem}.safetensors"): base_path}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *key, **options: hub[key])
    dit = build_backbone(F5Settings(kind="f5", weights=name), []).dit
    assert dit.transformer_blocks[0].attn.processor.pe_attn_head == rotary_head_count
    assert dit.text_embed.mask_padding == masks_padding


def test_read_weights_loads_every_tensor_of_legacy_file(base_path, tmp_path):
    from saltlib.models.f5.backbone import merge_lora_weights

    stored = load_file(base_path)
    buffers = {
        f"ema_model.mel_spec.mel_stft.{key}": torch.ones(3) for key in ("mel_scale.fb", "spectrogram.window")
    }
    torch.save({"ema_model_state_dict": stored | buffers}, tmp_path / "legacy.pt")
    loaded = merge_lora_weights(build_model(tmp_path / "legacy.pt").dit)
    assert len(loaded) == len(stored) - 2
    for key, tensor in loaded.items():
        expected = stored[PREFIX + key]
        assert torch.equal(tensor[: len(expected)].cpu(), expected), key


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda state: {key: state[key] for key in state if "proj_out.bias" not in key}, "proj_out.bias"),
        (lambda state: state | {PREFIX + "extra": torch.ones(1)}, "extra"),
        (
            lambda state: {key.replace("ema_model.", ""): state[key] for key in state},
            "not in F5-TTS's layout",
        ),
        (lambda state: state | {EMBEDDING: state[EMBEDDING][:-1]}, "2545 embedding rows"),
    ],
)
def test_loading_rejects_missing_or_unexpected_tensor(base_path, tmp_path, corrupt, message):
    save_file(corrupt(load_file(base_path)), tmp_path / "corrupt.safetensors")
    with pytest.raises(SaltError, match=message):
        build_model(tmp_path / "corrupt.safetensors")


def test_read_weights_rejects_executable_pickle(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "executed",)

    torch.save({"ema_model_state_dict": Payload()}, tmp_path / "unsafe.pt")
    with pytest.raises(SaltError, match="not an F5-TTS checkpoint"):
        build_model(tmp_path / "unsafe.pt")
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize("scheme", PAPER_SCHEMES)
def test_encode_gives_every_token_its_own_id(base_path, scheme):
    from saltlib.models.f5.backbone import read_vocabulary

    model = build_model(base_path, scheme)
    tokens = to_scheme(scheme).vocabulary
    pretrained = read_vocabulary()
    assert len(pretrained) == 2545
    assert "ㅇ" not in pretrained
    assert model.vocabulary[:2545] == pretrained
    assert len(set(model.encode(tokens))) == len(tokens)
    assert model.encode([" "]) == [0]
    assert model.dit.text_embed.text_embed.num_embeddings == len(model.vocabulary) + 1
    with pytest.raises(SaltError, match="ㅏⁱ"):
        model.encode(["ㅏⁱ"])


def test_trainable_weights_match_paper(base_path, batch):
    model = build_model(base_path)
    suffixes = r"^cfm\.transformer\.|\.\d+|\.lora_.*|(?<=text_embed)\..*"
    names = {re.sub(suffixes, "", key) for key in model.get_checkpoint_state()}
    attention = {f"transformer_blocks.attn.to_{name}" for name in ("q", "k", "v", "out")}
    assert names == {"text_embed", "input_embed.proj"} | attention
    dit = model.dit
    for layer, rank in [(dit.input_embed.proj, 64), (dit.transformer_blocks[1].attn.to_out[0], 16)]:
        assert layer.r["default"] == rank
        assert layer.lora_alpha["default"] == 2 * rank
        assert layer.lora_dropout["default"].p == 0.05
    call_with_seed(model.losses, batch)["flow"].backward()
    has_gradient = dit.text_embed.text_embed.weight.grad.any(dim=1)
    assert has_gradient[model.token_ids["ㅇᶜ"] + 1]
    assert not has_gradient[model.token_ids["ㅒ"] + 1]


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_synthesize_does_not_modify_weights(base_path, requests, precision):
    model = build_perturbed_model(base_path, precision=precision)
    expected = {key: tensor.clone() for key, tensor in model.state_dict().items()}
    assert torch.equal(model.synthesize(requests[:1])[0], model.synthesize(requests[:1])[0])
    torch.testing.assert_close(model.state_dict(), expected, atol=0, rtol=0)


def test_bfloat16_approximates_float32_and_trains_float32_weights(base_path, batch, requests):
    reference = build_perturbed_model(base_path, precision="float32")
    model = build_perturbed_model(base_path, precision="bfloat16")
    model.prepare(batch)
    loss = call_with_seed(model.losses, batch)["flow"]
    loss.backward()
    torch.testing.assert_close(loss, call_with_seed(reference.losses, batch)["flow"], rtol=0.01, atol=0)
    assert {gradient.dtype for gradient in list_gradients(model)} == {torch.float32}
    assert (model.synthesize(requests[:1])[0] - reference.synthesize(requests[:1])[0]).abs().mean() < 0.05


def test_attend_per_head_matches_fused_attention():
    from saltlib.models.f5.flow import _attend_per_head

    query, key, value = torch.randn(3, 2, 4, 30, 16)
    mask = torch.arange(30) < torch.tensor([[30], [11]])
    expected = torch.nn.functional.scaled_dot_product_attention(query, key, value, mask[:, None, None])
    torch.testing.assert_close(_attend_per_head(query, key, value, mask), expected)


def test_activation_checkpointing_preserves_gradients(base_path, batch):
    gradients = []
    for is_enabled in (False, True):
        model = build_perturbed_model(base_path, activation_checkpointing=is_enabled).train()
        model.prepare(batch)
        call_with_seed(model.losses, batch)["flow"].backward()
        gradients.append(list_gradients(model))
    torch.testing.assert_close(*gradients)


@pytest.mark.skipif(
    DEVICE.type != "cuda" and "SALT_TEST_COMPILE" not in os.environ,
    reason="compiling is slow, and the default only on a GPU; set SALT_TEST_COMPILE to test it on a CPU",
)
def test_compilation_preserves_gradients_and_handles_new_shapes(base_path, batch):
    eager = build_perturbed_model(base_path, compile=False)
    compiled = build_perturbed_model(base_path, compile=True)
    for model in (eager, compiled):
        model.prepare(batch)
        for examples in (batch, batch[::2]):
            call_with_seed(model.losses, examples)["flow"].backward()
    torch.testing.assert_close(list_gradients(eager), list_gradients(compiled), atol=1e-4, rtol=1e-3)
    with torch.compiler.set_stance("fail_on_recompile"):
        compiled.losses(batch[:2])["flow"].backward()


@pytest.mark.parametrize("variant", ["base", "v1"])
def test_loss_and_sampler_never_synchronize(base_path, requests, variant, monkeypatch):
    """Tensors on the meta device have no values, so any read that would wait for a GPU fails."""
    from saltlib.models.f5 import flow
    from saltlib.models.f5.backbone import estimate_frame_count

    # The meta device does not support autocast.
    monkeypatch.setattr("x_transformers.x_transformers.autocast", lambda *_, **__: nullcontext())
    model = build_model(base_path, variant=variant).to("meta")
    mels = torch.zeros(2, 50, 100, device="meta")
    ids = torch.zeros(2, 9, dtype=torch.long, device="meta")
    lengths = torch.tensor([50, 40], device="meta")
    flow.compute_flow_loss(model.dit, mels, ids, lengths, flow.run_block).backward()
    assert model.dit.text_embed.text_embed.weight.grad is not None
    expected = [estimate_frame_count(request.prompt, request.syllables) for request in requests]
    assert [len(mel) for mel in model.synthesize(requests)] == expected


def test_missing_compiler_raises_only_if_compile_is_true(base_path, batch, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(SaltError, match="compile is true, but there is no compiler"):
        build_model(base_path, compile=True).prepare(batch)
    model = build_model(base_path, compile="auto")
    model.prepare(batch)
    assert model.losses(batch)["flow"].isfinite()


def test_sampling_precision_affects_only_synthesis_key(base_path, requests):
    full = build_perturbed_model(base_path, sampling_precision="float32")
    half = build_perturbed_model(base_path, sampling_precision="float16")
    assert 0 < (half.synthesize(requests[:1])[0] - full.synthesize(requests[:1])[0]).abs().mean() < 0.01
    assert half.settings.get_training_key_fields() == full.settings.get_training_key_fields()
    assert half.settings.get_synthesis_key_fields() != full.settings.get_synthesis_key_fields()


def test_random_text_embedding_replaces_pretrained_rows(base_path):
    stored_rows = load_file(base_path)[EMBEDDING]
    models = [build_model(base_path, text_embedding=name) for name in ("pretrained", "random")]
    pretrained_rows, random_rows = (
        model.dit.text_embed.text_embed.weight[: len(stored_rows)].cpu() for model in models
    )
    assert torch.equal(pretrained_rows, stored_rows)
    assert not (random_rows == stored_rows).all(dim=1).any()
    assert models[0].settings.get_training_key_fields() != models[1].settings.get_training_key_fields()


@pytest.mark.parametrize("margin_seconds", [0, 0.031, 0.7])
def test_prepare_prompt_trims_like_upstream(margin_seconds):
    from f5_tts.infer.utils_infer import remove_silence_edges
    from pydub import AudioSegment

    noise = np.random.default_rng(0).normal(0, 2e-3, round(margin_seconds * 24_000))
    waveform = np.concatenate([noise, synthesize_chords("나무 바다.", 24_000), noise, noise]).astype(
        np.float32
    )
    pcm = (waveform * 2**15).astype("<i2").tobytes()
    expected = remove_silence_edges(AudioSegment(pcm, sample_width=2, frame_rate=24_000, channels=1))
    prepared, _ = F5Settings(kind="f5").prepare_prompt(waveform)
    assert len(prepared) / 24 == pytest.approx(len(expected) + 50, abs=1)
    with pytest.raises(SaltError, match="never above -42 dBFS"):
        F5Settings(kind="f5").prepare_prompt(waveform / 100)


def test_estimate_frame_count_lengthens_short_sentences():
    from saltlib.models.f5.backbone import estimate_frame_count

    prompt = Prompt([], syllables=14, mel=np.zeros((300, 100)))
    assert [estimate_frame_count(prompt, count) for count in (1, 14, 29)] == [40, 300, 600]


def test_synthesize_rejects_missing_prompt_and_long_text(base_path):
    model = build_model(base_path)
    with pytest.raises(SaltError, match="needs a prompt"):
        model.synthesize([Request(["ㄱ", "ㅏ"], 1)])
    with pytest.raises(SaltError, match="limit"):
        model.synthesize([build_request("가나다" * 200, "나무")])


def test_f5_is_imported_lazily_and_keeps_matplotlib_backend():
    program = """
import sys, matplotlib
matplotlib.use("svg")
from saltlib.experiment.profile import load_profile
import saltlib.study.notebook
load_profile("paper-1h")
assert "f5_tts" not in sys.modules and "torch" not in sys.modules
import saltlib.models.f5.backbone
assert matplotlib.get_backend() == "svg" and "f5_tts.infer.utils_infer" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=PROJECT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("name", "gpu_count", "warmup_steps", "final_rate"),
    [("paper-1h", 1, 100, 6.1e-6), ("paper-full", 2, 1000, 1e-5)],
)
def test_paper_profile_follows_protocol(name, gpu_count, warmup_steps, final_rate):
    profile = load_profile(PROJECT / f"params/{name}.yaml")
    training = profile.training
    assert training.batch_frames == 19_200 * gpu_count
    assert training.batch_utterances == 64 * gpu_count
    assert training.micro_batches == gpu_count
    rates = [training.get_learning_rate(step) for step in (warmup_steps // 2, warmup_steps, 150_000)]
    assert rates == pytest.approx([5e-6, 1e-5, final_rate], rel=0.01)
    assert training.checkpoint_steps == list(range(10_000, 150_001, 10_000))
    expected = {"text_embedding": "random", "trim_prompts": True, "prompt_rms": 0.1}
    expected |= {"sampling_steps": 32, "guidance": 2, "sway": -1}
    assert profile.backbone.model_dump(include=set(expected)) == expected
    assert (profile.g2p, profile.vocoder.kind, profile.judge.model) == ("g2pk", "vocos", "large-v3")
