import subprocess
import sys

import pytest

from saltlib import explain, tokenize


def test_explain_prints_every_step():
    assert str(explain("국물 1컵")).splitlines() == [
        "written     국물 1컵",
        "              1 → 한       number",
        "normalised  국물 한 컵",
        "              국물 → 궁물  nasalisation (article 18)",
        "pronounced  궁물 한 컵",
        "IPA         kuŋ.mul han kʰʌp̚",
        "tokens      ㄱ ㅜ ㅇᶜ ㅁ ㅜ ㄹ ␣ ㅎ ㅏ ㄴᶜ ␣ ㅋ ㅓ ㅂ",
    ]


def test_explain_returns_structured_changes():
    changes = explain("저 꽃잎").changes
    assert [(change.article, change.start, change.after) for change in changes] == [
        *((29, 2, "꽃닢"), (9, 2, "꼳닢"), (18, 2, "꼰닢"), (9, 3, "닙"))
    ]


def test_explain_escapes_html():
    markup = explain("<script>alert(1) & $1 $2")._repr_html_()
    assert "<script>" not in markup
    assert "&lt;script&gt;" in markup
    assert "&amp;" in markup
    assert markup.count("$") == markup.count("<span>$</span>")


def test_explain_supports_other_schemes_and_engines():
    assert explain("국물", "grapheme").pronounced is None
    assert explain("국물", "grapheme").tokens == tokenize("국물", "grapheme")
    assert explain("늦어서", g2p="g2pk").tokens == tokenize("늦어서", "salt-n", "g2pk")
    assert explain("김밥", lexicon={"김밥": "김빱"}).changes[0].rule == "your lexicon"


@pytest.mark.slow
def test_explain_does_not_import_torch():
    code = "import sys, saltlib; saltlib.explain('3번 갔다'); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_explain_limits_column_width():
    assert len(str(explain("7" * 3000))) < 200 * 3000
