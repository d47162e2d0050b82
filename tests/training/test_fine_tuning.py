"""Fine-tuning from another arm or from a checkpoint file, with new audio, speakers and tokens."""

import pytest
import torch
from toy_corpus import PROJECT, generate_sentences, write_speakers

from saltlib import SaltError, speak
from saltlib.cli import main
from saltlib.corpus.practice import practice_sentences
from saltlib.corpus.splits import compute_sentence_digest, get_sentence_key
from saltlib.doctor.random_weights import write_f5
from saltlib.experiment.audio_sets import CheckpointAudio
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import load_profile
from saltlib.experiment.training import BackboneTrainingJob, load_synthesizer, train_runs
from saltlib.models.checkpoints import load_checkpoint, save_checkpoint
from saltlib.models.f5.settings import F5Settings
from saltlib.models.registry import build_backbone
from saltlib.synthesis.model_spec import BUNDLED_VOICE
from saltlib.synthesis.synthesizer import Synthesizer
from saltlib.text.schemes import to_scheme

pytestmark = pytest.mark.slow
SHORT_TRAINING = {"training.steps": 4, "training.checkpoint_every": 4}
TEXTS = generate_sentences(40)  # those of the toy corpus


@pytest.fixture(scope="module")
def base_corpus(tmp_path_factory):
    return str(write_speakers(tmp_path_factory.mktemp("data"), {"kim": TEXTS[:16], "lee": TEXTS[16:28]}))


@pytest.fixture(scope="module")
def base_run(tiny_profile, base_corpus, tmp_path_factory):
    overrides = {"corpus": base_corpus, "arms": ["phoneme"], "split.train": "all", **SHORT_TRAINING}
    [run] = open_experiment(tiny_profile(tmp_path_factory.mktemp("base"), **overrides)).runs
    train_runs([run], run.profile)
    return run


@pytest.fixture
def open_fine_tuning(tiny_profile, tmp_path):
    """Return a function that opens an experiment whose second arm starts from `checkpoint`."""

    def open_from(checkpoint, arm_settings=(), **overrides):
        arm = {"name": "tuned", "scheme": "salt-n", "start_from": str(checkpoint), **dict(arm_settings)}
        return open_experiment(tiny_profile(tmp_path, arms=["phoneme", arm], **SHORT_TRAINING, **overrides))

    return open_from


def get_keys(utterances):
    return set(map(get_sentence_key, utterances))


def list_held_out(experiment):
    return experiment.data.split.validation + experiment.data.split.test


@pytest.mark.parametrize("kind", ["small", "tacotron2"])
def test_fine_tuning_transfers_to_new_speaker_and_scheme(tiny_profile, base_corpus, tmp_path, kind):
    arms = [
        {"name": "base", "scheme": "phoneme", "corpus": base_corpus},
        {"name": "tuned", "scheme": "salt-n", "start_from": "base"},
    ]
    experiment = open_experiment(
        tiny_profile(tmp_path, arms=arms, **{"backbone.kind": kind}, **SHORT_TRAINING)
    )
    base, tuned = experiment.runs
    held_out_keys = get_keys(list_held_out(experiment))
    assert held_out_keys & get_keys(experiment.data.arm_corpora["base"].utterances)
    assert not held_out_keys & get_keys(base.utterances)
    experiment.train()

    base_model = load_synthesizer(base, 4).load_model()
    model = tuned.model_spec.build_model()
    model.load_base_weights(base_model)
    assert len(model.speakers.rows) == 1
    assert torch.equal(model.speakers.embedding[0], base_model.speakers.embedding[0].cpu())
    for name in model.get_token_tables():
        rows = model.state_dict()[name].view(len(model.token_ids), -1)
        base_rows = base_model.state_dict()[name].view(len(base_model.token_ids), -1).cpu()
        for token in ("ㄴᶜ", "ㄴ", "ㅇᶜ", "ㅏ"):
            assert torch.equal(rows[model.token_ids[token]], base_rows[base_model.token_ids[token[0]]]), name
    assert {"aligner_mean", "envelope_loss.listener.outward.weight"} < set(model.get_token_tables())
    assert any(name.endswith("embedding.weight") for name in model.get_token_tables())

    synthesizer = load_synthesizer(tuned, 4)
    assert torch.equal(synthesizer.tensors["mel_mean"], base_model.mel_mean.cpu())
    assert synthesizer.tensors["speakers.mel_offset"].any()
    _, metadata = load_checkpoint(tuned.directory.get_checkpoint_path(4))
    assert set(metadata["sentences"]) == set(map(compute_sentence_digest, base.utterances + tuned.utterances))
    assert len(synthesizer.synthesize(["안녕"])[0]) > 0


def test_load_base_weights_initializes_tagged_token_from_untagged(tmp_path):
    settings = F5Settings(kind="f5", weights=str(write_f5(tmp_path / "tiny.safetensors")), variant="base")
    base = build_backbone(settings, to_scheme("phoneme").vocabulary)
    model = build_backbone(settings, to_scheme("salt-n").vocabulary)
    [(name, first_row)] = model.get_token_tables().items()
    base_rows = base.get_checkpoint_state()[name].normal_()
    model.load_base_weights(base)
    rows = model.get_checkpoint_state()[name]
    assert first_row == 1
    assert torch.equal(rows[0], base_rows[0])
    assert torch.equal(rows[model.token_ids["ㄴᶜ"] + 1], base_rows[base.token_ids["ㄴ"] + 1])


def test_base_training_sentences_are_never_held_out(tiny_profile, open_fine_tuning, base_run, tmp_path):
    checkpoint = base_run.directory.get_checkpoint_path(4)
    base_keys = get_keys(base_run.utterances)
    experiment = open_fine_tuning(checkpoint)
    assert get_keys(list_held_out(open_experiment(tiny_profile(tmp_path)))) & base_keys
    assert not get_keys(list_held_out(experiment)) & base_keys

    (tmp_path / "profile.yaml").write_text(experiment.profile.model_dump_json(exclude_unset=True), "utf-8")
    assert main(["run", str(tmp_path / "profile.yaml"), "--arm", "phoneme"]) == 0
    assert CheckpointAudio.from_run(
        experiment.runs[0], 4, experiment.data.split.test, experiment.profile
    ).is_done
    experiment.train()
    assert len(load_synthesizer(experiment.runs[1], 4).synthesize(["안녕"])[0]) > 0

    trained_id = next(
        item.id for item in experiment.data.corpus.utterances if get_sentence_key(item) in base_keys
    )
    with pytest.raises(SaltError, match=f"trained on {trained_id}"):
        list_held_out(open_fine_tuning(checkpoint, **{"split.test": [trained_id]}))


def test_base_without_sentence_list_requires_trained_on(open_fine_tuning, base_run, base_corpus, tmp_path):
    tensors, metadata = load_checkpoint(base_run.directory.get_checkpoint_path(4))
    del metadata["sentences"]
    checkpoint = tmp_path / "v1.safetensors"
    save_checkpoint(checkpoint, tensors, metadata)
    with pytest.raises(SaltError, match="`trained_on`"):
        list_held_out(open_fine_tuning(checkpoint))
    held_out = list_held_out(open_fine_tuning(checkpoint, {"trained_on": base_corpus}))
    assert all(utterance.text in TEXTS[28:] for utterance in held_out)


def test_preflight_rejects_base_of_other_size_or_kind(open_fine_tuning):
    with pytest.raises(SaltError, match=r"differ in size; the base has \{channels: 256, encoder_blocks: 4,"):
        open_fine_tuning(BUNDLED_VOICE).check()
    with pytest.raises(SaltError, match="which is small voice, not"):
        open_fine_tuning(BUNDLED_VOICE, **{"backbone.kind": "tacotron2"}).check()


def test_fine_tuning_inherits_base_credits(tiny_profile, open_fine_tuning, tmp_path):
    corpus = str(write_speakers(tmp_path / "data", {"lmy": TEXTS[:4]}))
    [run] = open_experiment(tiny_profile(tmp_path, arms=[{"scheme": "phoneme", "corpus": corpus}])).runs
    save_checkpoint(tmp_path / "base.safetensors", {}, BackboneTrainingJob.from_run(run).metadata)
    assert "EmotionTTS" in open_fine_tuning(tmp_path / "base.safetensors").credits[0].caption


def test_bundled_voice_lists_training_sentences(real_data, tmp_path):
    overrides = {"corpus": str(real_data / "kss"), "out": str(tmp_path)}
    split = open_experiment(load_profile(PROJECT / "params/kss-10min-controls.yaml", overrides)).data.split
    digests = set(load_checkpoint(BUNDLED_VOICE)[1]["sentences"])
    assert digests >= set(map(compute_sentence_digest, split.train))
    assert digests.isdisjoint(map(compute_sentence_digest, split.validation + split.test + split.reference))


@pytest.mark.parametrize("name", ["voice", "adapt"])
def test_profile_matches_bundled_voice_settings(name):
    model_spec = Synthesizer(BUNDLED_VOICE).model_spec
    profile = load_profile(PROJECT / f"params/{name}.yaml")
    assert profile.backbone == model_spec.backbone
    assert profile.vocoder == model_spec.vocoder


def test_adapt_trains_on_all_but_reference_and_keeps_credits(tmp_path):
    corpus = write_speakers(tmp_path / "corpus", {"mina": generate_sentences(8)})
    overrides = {
        "corpus": str(corpus),
        "out": str(tmp_path),
        "training.steps": 2,
        "training.batch_frames": 300,
        "check_transcripts": False,  # chords are not speech
    }
    experiment = open_experiment(load_profile(PROJECT / "params/adapt.yaml", overrides))
    assert len(experiment.data.split.train) == 8 - len(experiment.data.split.reference)
    assert {utterance.text for utterance in list_held_out(experiment)} < set(practice_sentences())
    [job] = map(BackboneTrainingJob.from_run, experiment.runs)
    job.run(lambda step_count: None)
    assert speak("안녕하세요.", job.output, speaker="mina").std() > 0.001
    assert all(name in str(job.metadata["credits"]) for name in ("KSS", "EmotionTTS"))
