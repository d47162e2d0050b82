"""report.html. test_notebooks.py and test_systems.py check that the commands write it."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from browsers import launch_browser

from saltlib.audio import SAMPLE_RATE, write_audio
from saltlib.corpus.utterance import Credit
from saltlib.study import html_report
from saltlib.study.html_report import align_words, count_word_errors, render_report, select_worst_sentences
from saltlib.study.report import Report
from saltlib.study.results import ResultsDirectory

HOSTILE = "\"></title><script>document.title='x'</script><img src=x onerror=alert(1)>{{ 7 * 7 }}"
COLUMNS = ["arm", "id", "text", "heard", "character_edits", "characters", "missing"]
ERRORS = pd.DataFrame(
    [
        ("a", "s1", "바다가 보인다", "파다가 보인다", 1, 6, False),
        ("a", "s2", "바다가 좋다", "파다가 좋다", 1, 5, False),
        ("a", "s3", "문을 닫아", "", 4, 4, True),
        ("b", "s1", "바다가 보인다", "바다가", 3, 6, False),
        ("b", "s2", "바다가 좋다", "바다가 좋다", 0, 5, False),
        ("b", "s3", "문을 닫아", "문을 닫아", 0, 4, False),
    ],
    columns=COLUMNS,
)


@pytest.fixture
def render_page(tmp_path):
    """Return a function that renders a report with a figure and audio, with `text` in every text field."""
    write_audio(tmp_path / "clip.wav", 0.1 * np.sin(np.arange(SAMPLE_RATE) / 10))
    plt.imsave(tmp_path / "intervals.png", np.eye(4))
    results = ResultsDirectory(tmp_path)
    results.write_file("intervals.png", (tmp_path / "intervals.png").read_bytes())

    def render(text):
        report = Report(results, text, (Credit(text, text),), {"judge": text})
        rates = pd.DataFrame({"system": [text], "cer": 0.073, "cer_low": 0.021, "cer_high": 0.124})
        row = pd.DataFrame([(text, text, f"가 {text}", f"나 {text}", 1, 2, False)], columns=COLUMNS)
        errors = pd.concat([row, ERRORS], ignore_index=True).assign(clip=tmp_path / "clip.wav")
        return render_report(text, report, [text], rates, pd.DataFrame(), errors)

    return render


def test_align_words_ignores_spacing_punctuation_and_digits():
    assert align_words("사과 세 개를 샀어요.", "사과3개를 샀어요") == [
        [(word, word)] for word in ("사과", "세", "개를", "샀어요")
    ]
    assert align_words("바다가 보인다", "파다 보인다고") == [
        [("바", "파"), ("다", "다"), ("가", "")],
        [("보인다", "보인다"), ("", "고")],
    ]


def test_count_word_errors_excludes_missing_clips():
    assert count_word_errors(ERRORS) == {"a": [("바다가", 2, 2, "파다가")], "b": [("보인다", 1, 1, "")]}


def test_select_worst_sentences_lists_every_system():
    sentences = select_worst_sentences(ERRORS)
    assert [[(row["arm"], row["id"]) for row in rows] for rows in sentences] == [
        [("a", "s1"), ("b", "s1")],
        [("a", "s2"), ("b", "s2")],
    ]


def test_render_report_omits_media_over_size_limit(render_page, monkeypatch):
    limit = len(render_page("text")) - 5000
    monkeypatch.setattr(html_report, "MAX_BYTES", limit)
    page = render_page("text")
    assert len(page) <= limit
    assert b"<audio" in page
    assert b"The audio is omitted" in page


@pytest.mark.slow
def test_report_plays_clip_and_shows_hostile_text_as_text(render_page, tmp_path):
    path = tmp_path / "report.html"
    path.write_bytes(render_page(HOSTILE))
    with launch_browser("Chromium") as browser:
        page = browser.new_page(viewport={"width": 360, "height": 640})
        page.goto(path.as_uri())
        assert page.title() == HOSTILE
        for selector in ("h1", "li", "td", ".words h3", ".sentence h3", ".system b", ".system [lang] .note"):
            assert any(HOSTILE in text for text in page.locator(selector).all_inner_texts()), selector
        assert page.locator("script, [onerror], [src]:not([src^='data:'])").count() == 0
        assert page.locator("td").nth(1).inner_text() == "7.3 [2.1, 12.4]"
        assert page.evaluate("document.querySelector('img').naturalWidth") == 4
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.locator("h1").click()  # browsers play audio only after a user gesture
        played_seconds = page.locator("audio").first.evaluate(
            """(audio) => new Promise((resolve, reject) => {
              audio.onended = () => resolve(audio.played.end(0));
              setTimeout(reject, 30000);
              audio.playbackRate = 4;
              audio.play().catch(reject);
            })"""
        )
        assert played_seconds == pytest.approx(1, abs=0.2)
