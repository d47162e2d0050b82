"""`saltlib judge` and `saltlib.judge`."""

import io
import shutil
import subprocess
import sys
import unicodedata

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr

import saltlib
from saltlib import SaltError
from saltlib.cli import main
from saltlib.corpus.loading import read_corpus
from saltlib.evaluation import evaluate
from saltlib.evaluation.systems import match_systems
from saltlib.listening.responses import AnswerKey
from saltlib.study import comparison

pytestmark = pytest.mark.slow

TEXTS = {
    "문장1": "오늘은 날씨가 맑습니다.",
    "s2": "사과 3개를 샀어요.",
    "s3": "바다가 보인다.",
    "s4": "문을 닫아 주세요.",
}
FAST_SETTINGS = {"judge": {"model": "tiny"}, "metrics": {"quality": []}}


@pytest.fixture(scope="module")
def audio_root(tmp_path_factory):
    """`good` is the bundled voice. `odd` has other formats, an empty s2, a corrupt s3 and no s4."""
    root = tmp_path_factory.mktemp("systems")
    waveforms = dict(zip(TEXTS, saltlib.speak(list(TEXTS.values())), strict=True))
    (root / "good").mkdir()
    (root / "odd/deep").mkdir(parents=True)
    for name, waveform in waveforms.items():
        soundfile.write(root / f"good/{name}.wav", waveform, 24_000)
    stereo = np.stack([soxr.resample(waveforms["문장1"], 24_000, 44_100)] * 2, axis=1)
    soundfile.write(root / unicodedata.normalize("NFD", "odd/deep/문장1.flac"), stereo, 44_100)
    soundfile.write(root / "odd/S2.WAV", np.zeros(0), 8000)
    (root / "odd/s3.wav").write_bytes(b"not audio")
    shutil.copy(root / "good/s4.wav", root / "odd/s5.wav")
    rows = "".join(f"{name},{text}\n" for name, text in TEXTS.items())
    (root / "texts.csv").write_text(f"id,text\n{rows}", "cp949")
    return root


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(comparison, "_save_figures", lambda *arguments: None)


def test_judge_command_compares_systems_and_reports_issues(audio_root, tmp_path, capsys):
    systems = [f"{name}={audio_root / name}" for name in ("good", "odd")]
    options = ["--out", tmp_path, "--recordings", audio_root / "good", "--listening-test"]
    overrides = ["--set", "judge.model=tiny", "workers=1"]
    assert main(list(map(str, ["judge", audio_root / "texts.csv", *systems, *options, *overrides]))) == 0
    output = capsys.readouterr()
    rates = pd.read_csv(io.StringIO(output.out))
    assert list(rates)[:4] == ["system", "cer", "cer_low", "cer_high"]
    assert list(rates.sentences) == [4, 4]
    assert list(rates.missing) == [0, 3]
    for metric in ("cer", "jer", "whisper_loss"):
        assert rates[metric][0] < rates[metric][1]
    assert rates.distillmos.between(1, 5).all()
    assert rates.resemblyzer[0] > 0.6
    issues = pd.read_csv(tmp_path / "left_out.csv").set_index("id").problem.to_dict()
    assert issues == {
        "s4": "missing clip",
        "s5.wav": "extra clip",
        "s3": "unreadable clip",
        "s2": "empty clip",
    }
    assert "odd: missing clip: 1 (s4)" in output.err
    contrast = pd.read_csv(tmp_path / "differences.csv").iloc[0]
    assert (contrast.system, contrast.baseline) == ("odd", "good")
    assert contrast.difference == pytest.approx(rates.cer[1] - rates.cer[0], abs=1e-5)
    assert {"intervals", "differences_jer", "confusions"} <= {path.stem for path in tmp_path.glob("*.png")}
    assert "odd has no usable audio for 3 of 4" in (tmp_path / "report.html").read_text("utf-8")
    assert r"Distill-MOS [95\% CI]" in (tmp_path / "rates.tex").read_text("utf-8")
    [key_path] = tmp_path.rglob("key.json")
    stimuli = {(clip.system, clip.utterance) for clip in AnswerKey.read(key_path).clips.values()}
    assert stimuli == {("good", "문장1"), ("odd", "문장1")}


def test_judge_retranscribes_only_changed_audio_text_or_settings(
    audio_root, tmp_path, monkeypatch, no_figures
):
    requests = []
    transcribe_files = evaluate.transcribe_files

    def record_request(settings, inputs, on_progress):
        requests.append([reference for reference, _ in inputs.values()])
        return transcribe_files(settings, inputs, on_progress)

    monkeypatch.setattr(evaluate, "transcribe_files", record_request)
    copy = shutil.copytree(audio_root / "good", tmp_path / "copy")

    def run_judge(texts, **overrides):
        systems = {"a": copy, "b": audio_root / "good"}
        return saltlib.judge(texts, systems, tmp_path / "out", **FAST_SETTINGS | overrides)

    first = run_judge({"s2": TEXTS["s2"], "s3": TEXTS["s3"]})
    assert first.differences.difference.eq(0).all()
    assert requests == [[TEXTS["s2"], TEXTS["s3"]]]
    shutil.copy(copy / "s4.wav", copy / "s3.wav")
    second = run_judge({"s2": TEXTS["s2"], "s3": TEXTS["s3"], "s4": "문"})
    assert requests[1:] == [[TEXTS["s3"], "문"]]
    assert second.sentences.nats[1] > first.sentences.nats[1]
    run_judge({"s2": TEXTS["s2"]}, judge={"model": "tiny", "precision": "float32", "padding": "thinned"})
    assert requests[2:] == [[TEXTS["s2"]]]


def test_match_systems_does_not_use_system_audio_as_recordings(audio_root, tmp_path):
    shutil.copytree(audio_root / "good", tmp_path / "good")
    shutil.copy(audio_root / "texts.csv", tmp_path)
    corpus = read_corpus(tmp_path / "texts.csv", tmp_path / "cache")
    assert corpus.recorded
    assert not match_systems(corpus, {"a": tmp_path / "good"}, None, tmp_path / "cache").recordings
    recordings = match_systems(corpus, {"a": audio_root / "good"}, None, tmp_path / "cache").recordings
    assert len(recordings) == len(TEXTS)


@pytest.mark.parametrize(
    ("texts", "systems", "settings", "message"),
    [
        ({"x": "하나"}, {"a": "good"}, {}, "no audio in .* is named after a sentence"),
        (TEXTS, {"a": "absent"}, {}, "there is no directory"),
        (TEXTS, {"=a": "good"}, {}, "systems"),
        (TEXTS, {}, {}, "systems"),
        (None, {"a": "good"}, {}, "texts must"),
        (TEXTS, {"a": "good"}, {"jugde": {}}, "did you mean judge"),
        ({"s2": "하나", "s3": "둘"}, {"b": "odd"}, {}, "none of b has usable audio"),
        (
            {"s3": "하나", "s5": "셋"},
            {"a": "good", "b": "odd"},
            {"listening_test": True},
            "a sentence that all",
        ),
    ],
)
def test_judge_rejects_invalid_input(audio_root, tmp_path, texts, systems, settings, message):
    directories = {name: audio_root / directory for name, directory in systems.items()}
    with pytest.raises(SaltError, match=message):
        saltlib.judge(texts, directories, tmp_path, **settings)


def test_judge_does_not_overwrite_transcript(audio_root, tmp_path):
    transcript_path = shutil.copy(audio_root / "texts.csv", tmp_path / "sentences.csv")
    with pytest.raises(SaltError, match="could replace"):
        saltlib.judge(transcript_path, {"a": audio_root / "good"}, tmp_path)


def test_judge_counts_failed_clips_as_all_wrong(audio_root, tmp_path, no_figures):
    broken = shutil.copytree(audio_root / "good", tmp_path / "broken")
    (broken / "s2.wav").unlink()
    (broken / "s3.wav").write_bytes(b"")
    soundfile.write(broken / "s4.wav", np.full(24_000, np.nan), 24_000, "FLOAT")
    systems = {"good": audio_root / "good", "broken": broken}
    texts = TEXTS | {"absent": "아무도 읽지 않았다."}
    result = saltlib.judge(
        texts, systems, tmp_path / "out", judge={"model": "tiny"}, recordings=systems["good"]
    )
    assert list(result.rates.sentences) == [4, 4]
    assert list(result.rates.missing) == [0, 3]
    failed = result.sentences[result.sentences.missing]
    assert list(failed.id) == ["s2", "s3", "s4"]
    assert failed.character_edits.equals(failed.characters)
    assert failed.jamo_edits.equals(failed.jamo)
    assert (set(failed.distillmos), set(failed.resemblyzer)) == ({1}, {0})
    assert result.sentences.nats.notna().all()
    signs = np.sign(result.differences.set_index("measure").difference).to_dict()
    assert signs == {"cer": 1, "wer": 1, "jer": 1, "whisper_loss": 1, "distillmos": -1, "resemblyzer": -1}
    assert any(line.startswith("broken has no usable audio for 3 of 4") for line in result.findings)


def test_judge_normalizes_extreme_levels_and_records_provenance(audio_root, tmp_path, no_figures):
    waveform, sample_rate = soundfile.read(audio_root / "good/문장1.wav")
    systems = {"good": audio_root / "good"}
    for name, gain in {"loud": 32767, "quiet": 1e-4}.items():
        systems[name] = tmp_path / name
        systems[name].mkdir()
        soundfile.write(systems[name] / "문장1.wav", waveform * gain, sample_rate, "FLOAT")
    settings = FAST_SETTINGS | {"judge": {"model": "tiny", "precision": "float32"}}
    result = saltlib.judge({"문장1": TEXTS["문장1"]}, systems, tmp_path / "out", **settings)
    assert result.rates.cer.max() <= result.rates.cer[0] + 0.1 < 0.4
    assert list(result.left_out.query("problem == 'level normalized'").system) == ["loud", "quiet"]
    for table in (result.rates, result.differences, result.sentences):
        assert set(table.judge_precision) == {"float32"}
        assert set(table.judge_revision) == {"169d4a4341b33bc18d8881c4b69c2e104e1cc0af"}
        assert table.stage_versions.str.fullmatch(r"asr=\S+ counts=\S+ scores=\S+").all()


def test_judge_lists_confusions_by_system(audio_root, tmp_path, monkeypatch, no_figures):
    def transcribe_files(settings, inputs, on_progress):
        texts = {key: "파다" if path.parent.name == "a" else "바타" for key, (_, path) in inputs.items()}
        return {"heard": texts}

    monkeypatch.setattr(evaluate, "transcribe_files", transcribe_files)
    for name, source in {"a": "s2", "b": "s3"}.items():
        (tmp_path / name).mkdir()
        shutil.copy(audio_root / f"good/{source}.wav", tmp_path / name / "x.wav")
    saltlib.judge({"x": "바다"}, {name: tmp_path / name for name in "ab"}, tmp_path / "out", **FAST_SETTINGS)
    table = pd.read_csv(tmp_path / "out/confusions.csv")[["system", "said", "heard", "share"]]
    assert table.to_numpy().tolist() == [["a", "ㅂ", "ㅍ", 1], ["b", "ㄷ", "ㅌ", 1]]


@pytest.mark.parametrize(
    ("listed_prefix", "names"),
    [("wavs/", ["kim/001", "lee/001", "lee/002"]), ("", [f"{'a' * 60}{index}" for index in range(3)])],
)
def test_match_systems_matches_nested_and_long_ids(audio_root, tmp_path, listed_prefix, names):
    paths = [tmp_path / "system" / f"{name}.wav" for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(audio_root / "good/s2.wav", path)
    (tmp_path / "corpus").mkdir()
    rows = [f"{listed_prefix}{name}.wav|{text}\n" for name, text in zip(names, TEXTS.values(), strict=False)]
    (tmp_path / "corpus/texts.txt").write_text("".join(rows), "utf-8")
    corpus = read_corpus(tmp_path / "corpus/texts.txt", tmp_path / "cache")
    audio = match_systems(corpus, {"a": tmp_path / "system"}, None, tmp_path / "cache")
    assert [audio.paths["a"][utterance.id] for utterance in corpus.utterances] == paths


@pytest.mark.parametrize(("rated_count", "expected_stem"), [(3, "s4"), (15, None)])
def test_select_stimuli_never_practices_on_rated_clip(audio_root, tmp_path, rated_count, expected_stem):
    corpus = read_corpus(audio_root / "texts.csv", tmp_path)
    audio = match_systems(corpus, {"a": audio_root / "good"}, audio_root / "good", tmp_path)
    _, practice_path = audio.select_stimuli(rated_count)
    assert (practice_path and practice_path.stem) == expected_stem


def test_page_only_needs_no_texts_and_no_torch(audio_root, tmp_path):
    script = "import sys, saltlib.cli; sys.exit(saltlib.cli.main(sys.argv[1:]) or 'torch' in sys.modules)"
    arguments = [
        "judge",
        f"a={audio_root / 'good'}",
        f"b={audio_root / 'odd'}",
        "--page-only",
        "--out",
        tmp_path,
    ]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
    [key_path] = tmp_path.rglob("key.json")
    assert {clip.system for clip in AnswerKey.read(key_path).clips.values()} == {"a", "b"}
