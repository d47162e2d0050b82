import random

import numpy as np
import pytest
import soundfile

from saltlib import SaltError, Scheme, tokenize
from saltlib.corpus.loading import read_corpus
from saltlib.corpus.utterance import Corpus, Utterance
from saltlib.files import derive_seed
from saltlib.study import corpus_plots, search_tables
from saltlib.study.style import apply_plot_style
from saltlib.tokenization import acoustic
from saltlib.tokenization.corpus_text import CorpusText

SAMPLE_RATE = 24_000


def write_synthetic_corpus(directory, rule):
    """Write one noisy chord per token. A token that `rule` tags keeps two of its jamo's three tones."""
    rng = random.Random(0)
    utterances = []
    for index in range(40):
        text = " ".join("".join(rng.choices("나니노사시소마미만산신솜", k=3)) for _ in range(3))
        segments = [np.zeros(SAMPLE_RATE // 10)]
        for token in tokenize(text, rule):
            frequencies = np.random.default_rng(derive_seed(token[0])).uniform(200, 3500, (3, 1))
            frequencies[0] *= 1.4 if token[1:] else 1
            times = np.arange(rng.randint(1500, 2500)) / SAMPLE_RATE
            segments.append(0.1 * np.sin(2 * np.pi * frequencies * times).sum(axis=0) * (token != " "))
        waveform = np.concatenate([*segments, segments[0]])
        waveform += np.random.default_rng(index).normal(0, 0.01, len(waveform))
        soundfile.write(directory / f"{index}.wav", waveform, SAMPLE_RATE)
        utterances.append(Utterance(str(index), text, "", directory / f"{index}.wav"))
    return Corpus("synthetic", utterances)


@pytest.mark.parametrize("rule", ["onset ㅅ -> +j / _ i-or-y", "coda ㅁ -> +c"])
@pytest.mark.slow
def test_ranking_recovers_synthetic_allophone(tmp_path, monkeypatch, rule):
    corpus = write_synthetic_corpus(tmp_path, rule)
    text = CorpusText(corpus, {"best": "acoustic-1"}, "standard", cache=tmp_path)
    assert text.acoustic.ranking.rule[0] == rule and text.schemes["best"] == Scheme(rules=[rule])
    examples = text.acoustic.get_examples(rule)
    assert len(examples) == 4 and all(0.2 < len(waveform) / SAMPLE_RATE < 1 for waveform in examples.values())

    [cache_path] = tmp_path.glob("phones-*.npz")
    with monkeypatch.context() as patch:
        patch.setattr(acoustic, "_segment_phones", None)
        cached = CorpusText(corpus, {}, "standard", cache=tmp_path).acoustic
        assert cached.ranking.equals(text.acoustic.ranking)
    cache_path.write_bytes(cache_path.read_bytes()[:500])
    assert CorpusText(corpus, {}, "standard", cache=tmp_path).acoustic.ranking.equals(cached.ranking)


@pytest.mark.slow
def test_control_splits_have_no_gain_on_real_speech(real_data):
    corpus = Corpus("KSS", read_corpus(real_data / "kss").recorded[:100])
    text = CorpusText(corpus, {"control": "control"}, "standard")
    ranking = text.acoustic.rank_with_control(text.schemes["control"])
    control, nasals = (ranking[ranking.kind == kind] for kind in ("control", "nasal coda"))
    assert (control.gain.abs() < ranking.gain[0] / 8).all() and control.gain.sum() < nasals.gain.sum() / 8
    assert text.acoustic.gain(Scheme(coda="ㄴㅁㅇ"))[0] == pytest.approx(nasals.gain.sum())
    assert "ㄴ is number" in search_tables.acoustic_findings(ranking, text.acoustic.select_scheme())[1]
    apply_plot_style()
    corpus_plots.plt.close(corpus_plots.acoustic_splits(ranking))


def test_acoustic_rejects_text_only_corpus():
    with pytest.raises(SaltError, match="need recordings"):
        CorpusText(Corpus("text", [Utterance("1", "안녕", "")]), {}, "standard").resolve("acoustic")
