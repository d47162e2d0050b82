import subprocess
import sys

import pytest

from saltlib.text.hangul import join_syllable, split_syllable, to_compatibility_jamo


def test_split_syllable_inverts_join_syllable():
    syllables = list(map(chr, range(0xAC00, 0xD7A4)))
    assert [join_syllable(*split_syllable(syllable)) for syllable in syllables] == syllables


def test_to_compatibility_jamo_keeps_other_characters():
    assert to_compatibility_jamo("\u1100\u1161\u11b0 가a\u1113") == "ㄱㅏㄺ 가a\u1113"


@pytest.mark.slow
def test_front_end_does_not_import_jamo():
    """The jamo package has invalid escape sequences, for which Python 3.12+ prints SyntaxWarnings."""
    program = "import sys, saltlib.cli; saltlib.tokenize('ㄱ 3개', 'salt-n'); print('jamo' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
