import unicodedata
from pathlib import Path

import ipywidgets
import nbformat
import pytest

from saltlib import Scheme
from saltlib.study import lesson
from saltlib.study.style import get_scheme_colors

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "00_korean_phonology.ipynb"


def test_tabulate_pronunciations_voices_consonant_across_space():
    assert list(lesson.tabulate_pronunciations({"옷 안": "inside clothes"})["IPA"]) == ["o dan"]


@pytest.mark.parametrize(
    ("answer", "expected", "message"),
    [
        ("", "ㄱㅏ", "Not answered"),
        ("ㄱㅓ", "ㄱㅏ", "again at ㅓ"),
        ("ㄱ", "ㄱㅏ", "length"),
        ("ㄱ, ㅏ, ㅇ", "ㄱㅏㅇ", "Right"),
        ("강", "ㄱㅏㅇ", "Not quite"),
        ("[임니다]", "임니다", "Right"),
        (unicodedata.normalize("NFD", "/임니다/"), "임니다", "Right"),
        ("ㅣ ㄴ+c ㅎ", "ㅣㄴᶜㅎ", "Right"),
        ("ㅣ ㄴ ㅎ", "ㅣㄴᶜㅎ", "whether ㄴ has a tag"),
    ],
)
def test_check_prints_feedback(capsys, answer, expected, message):
    lesson.check(answer, expected)
    assert message in capsys.readouterr().out


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("ㅈㅂㄷㄱ → ᵇ / {V nasal ㄹ} _ V", "Right"),
        ("ㄱㄷㅂㅈ -> +v / vowel _ vowel", "안개"),
        ("ㄱㄷㅂㅈ -> ㅋ / voiced _ vowel", "do not replace"),
        ("ㄱㄷㅂㅈ -> +v / vowl _", "did you mean vowel"),
    ],
)
def test_check_rule_compares_changed_tokens(capsys, rule, message):
    lesson.check_rule(rule, lesson.VOICING, ["고기", "안개", "밥"])
    assert message in capsys.readouterr().out


@pytest.mark.parametrize(
    ("codas", "message"), [("ㄴㅇㄹㅁ", "too many tokens"), ("ㄱㅇ", "not more even"), ("ㄴㅇㄹ", "You beat")]
)
def test_check_design_names_failed_condition(capsys, codas, message):
    lesson.check_design([f"coda {codas} -> +c"])
    assert message in capsys.readouterr().out


def test_check_design_rejects_deleted_vowels(capsys):
    lesson.check_design(["vowel -> ∅"])
    assert "only tags" in capsys.readouterr().out


def test_scheme_colors_depend_only_on_name():
    names = ["mine", "salt-n", "control", "salt-n-shared", "ipa"]
    colors = get_scheme_colors(names)
    assert colors == {name: get_scheme_colors([name])[name] for name in names}
    assert len(set(colors.values())) == len(names)


@pytest.mark.slow
def test_text_box_updates_and_reports_unsupported_text(monkeypatch):
    mime_bundles = []
    monkeypatch.setattr(lesson, "display", lambda bundle, raw: mime_bundles.append(bundle))
    lesson.show_text_box("국물")
    model_id = mime_bundles[0]["application/vnd.jupyter.widget-view+json"]["model_id"]
    box, table = ipywidgets.widget_serialization["from_json"](f"IPY_MODEL_{model_id}", None).children
    assert "궁물" in table.value and "kuŋ.mul" in table.value and "<audio" in table.value
    box.value = "あ"
    assert "cannot read" in table.value


def test_balance_matches_lesson_claims():
    table = lesson.balance({"phoneme": "phoneme", "salt-n": "salt-n", "answer": Scheme(coda="ㄴㅇㄹ")})
    assert table["Rényi efficiency"].is_monotonic_increasing
    assert table["Rényi efficiency"].is_unique
    assert list(table["tokens"] - table["tokens"]["phoneme"]) == [0, 3, 3]
    assert table["seen under 10 times"].nunique() == 1


@pytest.mark.slow
def test_lesson_notebook_accepts_reference_answers(capsys, monkeypatch):
    monkeypatch.setattr(lesson.plt, "show", lesson.plt.close)
    answers = iter(["ㄱ ㅏ ㅇ", "임니다", "동닙", "ㅇ ㅣ ㄴᶜ ㅎ ㅕ ㅇᶜ", "ㅇ", lesson.VOICING])
    namespace = {}
    for cell in nbformat.read(NOTEBOOK, 4).cells:
        if cell.cell_type == "code":
            is_exercise = 'answer = ""' in cell.source
            exec(cell.source.replace('""', repr(next(answers)), 1) if is_exercise else cell.source, namespace)
    assert capsys.readouterr().out.count("Right!") == 6
