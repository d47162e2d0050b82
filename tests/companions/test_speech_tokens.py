import json
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toy_corpus import PROJECT

import saltlib
from saltlib.companions.speech_tokens.backbone import (
    compute_cell_weights,
    compute_distillation_loss,
    compute_weighted_loss,
    select_spans,
)
from saltlib.companions.speech_tokens.guide_format import GuideSpan, extract_syllables, write_guides
from saltlib.companions.speech_tokens.guides import build_guide, split_segments
from saltlib.companions.speech_tokens.inputs import Cells
from saltlib.companions.speech_tokens.language_model import MAX_SYLLABLE_FRAMES, STAY, compute_syllable_limits
from saltlib.companions.speech_tokens.settings import SpeechTokenSettings
from saltlib.companions.speech_tokens.tables import count_hard_span_errors
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import load_profile
from saltlib.experiment.training import build_example, build_trainer, load_synthesizer
from saltlib.models.backbone import Request
from saltlib.models.components.aligned_backbone import load_floored_mel
from saltlib.models.registry import build_backbone

TINY = {"kind": "speech-tokens", "codes": 48, "channels": 32, "layers": 1, "decoder_channels": 32}
DISTILLATION_SETTINGS = {"guided": True, "weighting": 2, "internalisation": 1}


def make_experiment(toy_corpus_directory, out, **overrides):
    arms = [
        {
            "name": "base",
            "scheme": "grapheme",
            "backbone": {"train_decoder": True},
            "training": {"steps": 60},
        },
        {
            "name": "internalised",
            "scheme": "grapheme",
            "start_from": "base",
            "backbone": DISTILLATION_SETTINGS,
        },
        {"name": "salt-n", "scheme": "salt-n", "start_from": "base", "backbone": {"reads": "tokens"}},
    ]
    settings = {
        "corpus": str(toy_corpus_directory),
        "out": str(out),
        "workers": 1,
        "arms": arms,
        "comparisons": [],
    }
    settings |= {
        "split": {"validation": 2, "test": 2, "reference": 2},
        "judge.model": "tiny",
        "backbone": TINY,
    }
    settings |= {"training": {"steps": 2, "batch_frames": 700, "warmup_steps": 2, "learning_rate": 0.01}}
    return open_experiment(load_profile(PROJECT / "params/reading-guidance.yaml", settings | overrides))


@pytest.fixture(scope="module")
def experiment(toy_corpus_directory, tmp_path_factory):
    experiment = make_experiment(toy_corpus_directory, tmp_path_factory.mktemp("tokens"))
    experiment.train(experiment.runs[1:])  # which trains the base first
    return experiment


def make_span(start, end, action, reliability):
    fields = {"surface": "x", "type": "number", "hangul": "가"}
    return GuideSpan(start=start, end=end, action=action, reliability=reliability, **fields)


def test_cell_weights_follow_action_and_reliability():
    cells = Cells("35개 TV 국물")  # cells 1 to 5 are 35, 개, TV, 국 and 물
    spans = [
        make_span(0, 2, "strengthen", 0.9),
        make_span(4, 6, "strengthen", 0.49),
        make_span(7, 8, "keep", 0.5),
    ]
    settings = SpeechTokenSettings(**TINY, **DISTILLATION_SETTINGS, threshold=0.5)
    token_cells = [0, 1, 1, 2, 3, 4, 5]
    mask, weights = (values[token_cells] for values in compute_cell_weights(spans, cells, settings))
    assert mask.tolist() == [0, 1, 1, 0, 1, 1, 0]
    assert weights.tolist() == pytest.approx([1, 2.8, 2.8, 1, 1, 1.5, 1])  # 1 + 2·1·0.9, and 1 + 2·0.5·0.5


def test_weighted_loss_matches_formula():
    logits = torch.tensor([[0.5, 0.5], [0.25, 0.75]]).log()
    loss = compute_weighted_loss(logits, torch.tensor([0, 0]), torch.tensor([1.0, 3.0]))
    assert loss == pytest.approx((math.log(2) + 3 * math.log(4)) / 4)


def test_distillation_loss_matches_formula_and_detaches_teacher():
    # At temperature 2, odds of 9 become odds of 3: the teacher is (3/4, 1/4) and the student (1/2, 1/2).
    teacher = torch.tensor([[math.log(9), 0], [50, 0]], requires_grad=True)
    student = torch.zeros(2, 2, requires_grad=True)
    divergence = compute_distillation_loss(teacher, student, torch.tensor([1.0, 0.0]), temperature=2)
    divergence.backward()
    assert divergence.item() == pytest.approx(4 * (0.75 * math.log(1.5) + 0.25 * math.log(0.5)), abs=1e-6)
    assert teacher.grad is None and student.grad.flatten().tolist() == pytest.approx([-0.5, 0.5, 0, 0])
    assert compute_distillation_loss(teacher, student, torch.zeros(2), 2) == 0


def test_select_spans_applies_unreliable_policy():
    spans = [make_span(0, 1, "keep", 0.9), make_span(1, 2, "weaken", 0.3), make_span(2, 3, "drop", 0.9)]
    guide = build_guide("가나다").model_copy(update={"spans": spans})
    policies = ("weaken", "drop", "sentence")
    assert [len(select_spans(guide, SpeechTokenSettings(**TINY, unreliable=p))) for p in policies] == [
        2,
        1,
        0,
    ]


@pytest.mark.slow
def test_distillation_sends_no_gradient_to_guide_encoder(experiment):
    run = experiment.runs[1]
    model = build_trainer(run).model
    examples = [build_example(run, index) for index in range(len(run.utterances))]
    batch = [example for example in examples if example.raw_text.guide.spans][:3]
    updated_modules = {}
    for term, loss in model.losses(batch).items():
        model.zero_grad()
        loss.backward(retain_graph=True)
        updated_names = [
            name for name, w in model.language_model.named_parameters() if w.grad is not None and w.grad.any()
        ]
        updated_modules[term] = {name.split(".")[0] for name in updated_names} & {"guide", "decoder"}
    assert updated_modules["internalisation"] == updated_modules["student"] == {"decoder"}
    assert updated_modules["code"] == {"guide", "decoder"}


@pytest.mark.slow
def test_synthesis_builds_guides_only_as_configured(experiment, monkeypatch):
    guided_texts = []
    monkeypatch.setattr(
        "saltlib.companions.speech_tokens.settings.build_guide",
        lambda text, *_: guided_texts.append(text) or build_guide(text),
    )
    run = experiment.runs[1]
    texts = ["바다.", "3개."]
    for mode, expected in [(None, []), ("risky", ["3개."]), ("always", texts)]:
        guided_texts.clear()
        waveforms = load_synthesizer(
            run, run.steps, mode and {"backbone.guide_at_inference": mode}
        ).synthesize(texts)
        assert guided_texts == expected and all(len(waveform) for waveform in waveforms)


@pytest.mark.slow
def test_custom_guide_is_used_and_invalidates_training(experiment, toy_corpus_directory, tmp_path, capsys):
    text = experiment.data.split.train[0].text
    guide = build_guide(text).model_dump()
    guide["spans"] = [
        {
            "surface": text[0],
            "start": 0,
            "end": 1,
            "type": "rare",
            "hangul": "뿡",
            "action": "keep",
            "reliability": 1,
        }
    ]
    (tmp_path / "g.jsonl").write_text(f"{json.dumps(guide)}\n{build_guide('없는 문장.').model_dump_json()}")
    corrected = make_experiment(
        toy_corpus_directory,
        experiment.run_directory.parents[1],
        **{"backbone.guides": str(tmp_path / "g.jsonl")},
    )
    assert [run.is_trained for run in corrected.runs] == [True, False, True]
    corrected.check()
    assert "1 of the guides" in capsys.readouterr().err
    run = corrected.runs[1]
    assert run.model_spec.build_model().build_prefix(build_example(run, 0)).hints[-1].token[:2] == ("뿡", 1)


@pytest.mark.slow
def test_fine_tuning_changes_only_language_model(experiment):
    base, *branches = (load_synthesizer(run, run.steps).tensors for run in experiment.runs)
    for branch in branches:
        changed = {name.split(".")[0] for name in base if not torch.equal(base[name], branch[name])}
        assert changed == {"language_model"}


@pytest.mark.slow
def test_start_from_rejects_later_or_incompatible_arm(toy_corpus_directory, tmp_path):
    base = {"name": "a", "scheme": "grapheme"}
    branch = {"name": "b", "scheme": "grapheme", "start_from": "a"}
    with pytest.raises(ValueError, match="not an earlier arm"):
        make_experiment(toy_corpus_directory, tmp_path, arms=[branch, base])
    with pytest.raises(ValueError, match="b cannot start from a"):
        make_experiment(
            toy_corpus_directory, tmp_path, arms=[base, branch | {"backbone": {"layers": 2}}]
        ).check()


@torch.no_grad()
@pytest.mark.slow
def test_codec_reconstructs_mel(experiment):
    run = experiment.runs[0]
    codec = load_synthesizer(run, run.steps).load_model().codec
    mel = torch.from_numpy(load_floored_mel(build_example(run, 0)))
    codes = codec.encode(mel)
    error, reversed_error = ((codec.decode(c)[: len(mel)] - mel).abs().mean() for c in (codes, codes.flip(0)))
    assert (
        len(codes) == math.ceil(len(mel) / 3) and len(codes.unique()) > 10 and error < 0.85 * reversed_error
    )


@torch.no_grad()
@pytest.mark.slow
def test_generate_with_cache_matches_forward(experiment):
    run = experiment.runs[1]
    model = load_synthesizer(run, run.steps).load_model()
    prefix = model.build_prefix(
        Request([], 0, raw_text=run.model_spec.build_raw_text("국물 3그릇, 바다.", training=True))
    )
    speech = model.language_model.generate(prefix, model.codec.codebook)
    codes, _ = model.language_model([prefix], [speech], model.codec.codebook)
    assert torch.equal(codes.argmax(dim=1), speech.code) and speech.cell.unique().tolist() == list(range(8))


@torch.no_grad()
def test_generate_is_bounded_when_model_never_advances():
    settings = SpeechTokenSettings(**TINY)
    model = build_backbone(settings, []).eval()
    model.language_model.to_move.bias[STAY] = 40
    model.language_model.to_move.bias[1] = 20
    prefix = model.build_prefix(Request([], 0, raw_text=settings.build_raw_text("가", {}, training=False)))
    speech = model.language_model.generate(prefix, model.codec.codebook)
    assert len(speech.code) == sum(compute_syllable_limits(prefix)) * MAX_SYLLABLE_FRAMES // 3
    with pytest.raises(ValueError, match="601 characters, over the limit of 600"):
        settings.build_raw_text("가" * 601, {}, training=False)


@given(
    st.lists(st.sampled_from(["3", "만", "-", "~", "TV", " ", "·", "$", "시", "㈜", "韓", ". "]), max_size=8)
)
def test_assign_syllables_covers_every_syllable_in_order(parts):
    text = "".join(parts)
    cells = Cells(text)
    cell_indices = [
        cell
        for segment in split_segments(text)
        for cell in cells.assign_syllables(segment.start, segment.end, len(segment.syllables))
    ]
    assert len(cell_indices) == len(extract_syllables(saltlib.normalize(text))) and cell_indices == sorted(
        cell_indices
    )
    assert "".join(cells.contents) == text


def test_syllable_limits_are_exact_only_for_trusted_hints():
    settings = SpeechTokenSettings(**TINY, guided=True, guide_at_inference="always")
    request = Request([], 0, raw_text=settings.build_raw_text("25개 sprint", {}, training=False))
    assert compute_syllable_limits(build_backbone(settings, []).build_prefix(request)) == [
        6,
        4,
        1,
        36,
    ]  # 개 is hinted as 깨


def test_unedited_custom_guide_is_still_corrupted(tmp_path):
    unedited = build_guide("3개")
    edited = build_guide("5개").model_copy(update={"spans": []})
    path = tmp_path / "g.jsonl"
    write_guides(path, [unedited, edited])
    settings = SpeechTokenSettings(**TINY, **DISTILLATION_SETTINGS, corrupt=1, guides=str(path))
    assert (
        settings.build_raw_text("3개", {}, training=True).guide == build_guide("3개", corrupt=1) != unedited
    )
    assert settings.build_raw_text("5개", {}, training=True).guide == edited


def test_count_hard_span_errors_ignores_other_syllables():
    assert count_hard_span_errors("사과 25개", "사과 25개") == (0, 4)  # 스물다섯
    assert count_hard_span_errors("사과 25개", "사자 스물여섯 배") == (1, 4)
    assert count_hard_span_errors("3개 샀다", "열세 개 샀다고") == (1, 1)
    assert count_hard_span_errors("사과", "") == (0, 0)
