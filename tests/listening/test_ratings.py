"""Reading ratings. All ratings here are synthetic."""

import csv
import io
import os
import re
import unicodedata
from itertools import product

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saltlib import SaltError
from saltlib.listening.ratings import read_ratings

HEADER = "listener,system,utterance,score\n"
ROWS = [["민수", "자소", "001", 4], ["민수", "자소", "001", 4], ["NA", "=음소", "002", 2.5]]
WEBMUSHRA = "session_test_id,{},trial_id,stimuli_rating,stimuli,rating_time\n"
P808 = "HITId,workerid,file,short_file_name,vote,{}\n"


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    path = tmp_path_factory.mktemp("ratings") / "r.csv"

    def write_and_read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_ratings([path], **options)

    return write_and_read


def get_rows(ratings):
    return ratings.table.to_numpy().tolist()


names = st.text("가힣ab1=<,;|\"'", min_size=1, max_size=4)
# Listeners or systems that differ only in punctuation are rejected.
unique_names = tuple(lambda row, index=index: re.sub("[,;]", "", row[index]) for index in (0, 1))


@given(
    table=st.lists(
        st.tuples(names, names, names, st.integers(1, 5)).map(list),
        min_size=1,
        max_size=6,
        unique_by=unique_names,
    ),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp949", "decomposed"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.booleans(),
    order=st.permutations(range(4)),
)
@pytest.mark.slow
def test_read_ratings_is_invariant_to_encoding_separator_and_order(
    read_content, table, separator, encoding, newline, title, order
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=newline)
    writer.writerows([["청취 평가, 1차"], []] * title)
    for row in [["Listener", " SYSTEM", "utterance ", "Score"], [""] * 4, *table]:
        writer.writerow([*(row[index] for index in order), ""])
    content = text.getvalue()
    content = (
        unicodedata.normalize("NFD", content).encode()
        if encoding == "decomposed"
        else content.encode(encoding)
    )
    assert get_rows(read_content(content)) == table


def test_read_ratings_without_header_uses_default_order(read_content):
    ratings = read_content("".join(",".join(map(str, row)) + "\n" for row in ROWS))
    assert get_rows(ratings) == ROWS and "read as listener,system,utterance,score" in ratings.notes[0]
    with pytest.raises(SaltError, match="who, what, clip, how"):
        read_content("who,what,clip,how\n민수,자소,001,4\n")


@given(
    st.sampled_from(
        ["", HEADER, WEBMUSHRA.format("age"), P808.format("c"), "format,test,listener,item,answer\n"]
    ),
    st.text('a1,,,"\n\0 ;', max_size=40),
)
@pytest.mark.slow
def test_read_ratings_parses_or_raises_salt_error_on_any_input(read_content, header, body):
    try:
        ratings = read_content(header + body)
    except SaltError:
        return
    assert ratings.table.score.between(1, 5).all() and len(ratings.table) <= body.count("\n") + 1


def test_read_ratings_reads_every_worksheet(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this file"])
    for name, sheet_rows in [("first", ROWS[:2]), ("second", ROWS[2:])]:
        sheet = workbook.create_sheet(name)
        for row in [["A title"], HEADER.strip().split(","), [], *sheet_rows]:
            sheet.append(row)
    sheet["B4"].data_type = "s"  # text, not a formula
    workbook.save(tmp_path / "r.xlsx")
    ratings = read_ratings([tmp_path])
    assert (
        get_rows(ratings) == ROWS
        and "r.xlsx [Sheet] is ignored: it has no header of ratings" in ratings.notes
    )
    sheet["D4"] = 0
    workbook.save(tmp_path / "r.xlsx")
    with pytest.raises(SaltError, match=r"\[second\] row 4: the score '0'"):
        read_ratings([tmp_path])


def test_read_ratings_keeps_repetitions_and_drops_duplicate_files(tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + "me,x,1,4\nme,x,1,4\nme,y,1,2\n")
    (tmp_path / "b.csv").write_text((HEADER + "me,y,1,2\nme,x,1,4\nme,x,1,4\n").replace(",", ";"), "utf-16")
    (tmp_path / "c.csv").write_text(HEADER + "me,x,1,4\nme,x,2,4\n")
    (tmp_path / "d.pdf").touch()
    ratings = read_ratings([tmp_path])
    assert list(ratings.table.score) == [4, 4, 2, 4, 4]
    assert [note.split(",")[0] for note in ratings.notes] == [
        "d.pdf is ignored: not a CSV or .xlsx file",
        "b.csv is a copy of a.csv",
        "a.csv and c.csv overlap",
    ]


def test_read_ratings_does_not_decode_utf8_as_cp949(read_content):
    name = "fië tôsï-deçdéõö"
    assert get_rows(read_content(HEADER + "a,x,1,3\n" * 9 + f"{name},x,1,3\n"))[-1][0] == name


def test_read_ratings_notes_excluded_get_rows(read_content):
    ratings = read_content(f'{HEADER}a,x,1,\na,x,2,"3,5"\n\ufeff{HEADER}b,x,1,N/A\nb,x,2,４\n')
    assert list(ratings.table.score) == [3.5, 4]
    assert ratings.notes == [
        "r.csv row 4 repeats the header",
        "r.csv: excluded for a missing score: row 2, 5",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a,x,1,3\n\na,x,2,6\n", "row 4: the score '6' is not a number from 1 to 5"),
        (HEADER + "a,x,1,great\na,x,1,inf\n", r"row 2: the score 'great'.*1 more"),
        (HEADER + "a,x,1,3\n,x,1,3\n", "row 3: the listener is empty"),
        (HEADER + "a,x,1,3,5\n", "row 2 has more cells"),
        (HEADER + 'a,x,"1,3\nb,x,1,3\nc,x,1",3\n', "row 2.*quotation mark"),
        (HEADER + "a,salt-n,1,3\na,Salt-N,1,3\n", "row 3: the system 'Salt-N' differs from 'salt-n'"),
        ("listener,system,score,Score\n", "two columns named score"),
        ("listener,system,grade\na,x,3\n", "--column score=NAME"),
        ("listener,system,rating,mos\na,x,3,4\n", "score columns rating, mos.*--column score"),
        (
            "rater,file,score\na,x/kim/1.wav,3\na,x/lee/1.wav,3\na,y/kim/1.wav,3\n",
            "among rater, file, score.*system_pattern",
        ),
        ("rater,sys1_u1,sys1_u2,sys2_u1,sys2_u2\na,1,2,3,4\n", "system_pattern"),
        ("rater,real_1,real_2,new_1,new_2,age\na,1,2,3,4,3\n", "system_pattern"),
        ("이름,음질 [a],음질 [b],억양 [a],억양 [b]\n가,1,2,3,4\n", "questions 음질, 억양.*score=QUESTION"),
        ("rater,file,accent,noise\na,x/1.wav,3,4\na,y/1.wav,3,4\na,y/2.wav,3,4\n", "--column score"),
        ("rater,clip,engine,grade\na,u,1,4\na,u,2,3\n", "among rater, clip, engine, grade"),
        (HEADER, "no ratings"),
        ("", "no header"),
        ("session_test_id,trial_id,rating_stimulus,rating_score\nt,1,C1,80\n", "needs lss.csv"),
        (WEBMUSHRA.format("age") + "t,30,s1,4,A,9\nt,30,s2,4,A,9\nt,30,s1,4,A,9\n", "row 4.*no listener id"),
        (P808.format("Unknown") + "h,w,u/a.wav,a.wav,4,NoCondition\n", "condition_pattern"),
        (P808.format("model,speaker") + "h,w,u/a.wav,a.wav,4,x,f1\n", "model, speaker.*--column system"),
        (
            P808.format("question_type,c") + "h,w,a,a,4,MOS_SIG,x\nh,w,a,a,4,MOS_BAK,x\n",
            "different questions",
        ),
        pytest.param(
            HEADER + "\n" * 1_000_001, "limit of 1,000,000 rows", id="too long", marks=pytest.mark.slow
        ),
    ],
)
def test_read_ratings_rejects_invalid_input_with_row_number(read_content, text, message):
    with pytest.raises(SaltError, match=message):
        read_content(text)


def test_read_ratings_accepts_column_overrides(read_content):
    ratings = read_content(
        "평가자,모델,점수\n민수,자소,4\n", columns={"listener": "평가자", "system": "모델", "score": "점수"}
    )
    assert get_rows(ratings) == [["민수", "자소", "", 4]]


def test_read_ratings_parses_webmushra_with_and_without_listener_id(read_content):
    body = "".join(
        f'test,{listener},s1," {score} ",{system},900\n'
        for listener, order in [("a", "xy"), ("a", "yx"), ("b", "xy")]
        for score, system in enumerate(order, 3)
    )
    named = read_content(WEBMUSHRA.format("email") + body)
    assert get_rows(named)[:3] == [["a", "x", "s1", 3], ["a", "y", "s1", 4], ["a", "y", "s1", 3]]
    anonymous = read_content(WEBMUSHRA.format("gender") + body)
    assert [name[-1] for name in anonymous.table.listener] == list("224466")
    assert "no listener id" in anonymous.notes[0]
    assert get_rows(read_content(WEBMUSHRA.format("code") + body, columns={"listener": "Code"})) == get_rows(
        named
    )


def test_read_ratings_deduplicates_anonymous_webmushra_sessions(tmp_path):
    def write_sessions(name, *sessions):
        lines = [f"test,f,s1,{score},x,{ms}\ntest,f,s1,2,y,{ms + 731}\n" for score, ms in sessions]
        (tmp_path / name).write_text(WEBMUSHRA.format("gender") + "".join(lines))

    write_sessions("1-first.csv", (3, 4210), (3, 5077))
    write_sessions("2-corrected.csv", (5, 4210), (3, 5077), (3, 6001))
    ratings = read_ratings([tmp_path])
    assert list(ratings.table.query("system == 'x'").score) == [5, 3, 3]
    assert "2-corrected.csv is later than 1-first.csv" in ratings.notes[-1]


def test_read_ratings_parses_p808(read_content):
    one = P808.format("question_type,condition_num") + "h,W1,clips/c07_a.wav,c07_a.wav,4,MOS,07\n"
    assert get_rows(read_content(one)) == [["W1", "07", "c07_a.wav", 4]]
    two = P808.format("model,speaker") + "h,W1,clips/a.wav,a.wav,4,x,f1\n"
    assert get_rows(read_content(two, columns={"system": "model"})) == [["W1", "x", "a.wav", 4]]


def test_read_ratings_handles_korean_headers_totals_and_labeled_scores(tmp_path):
    rows = "청취자,시스템,문장,점수\n가,a,1,3 - Good\n가,b,1,4점\n평균,a,1,2 (나쁨)\n합계,,,9\n"
    path = tmp_path / "점수.csv"
    path.write_text(rows, "cp949")
    ratings = read_ratings([path])
    assert list(ratings.table.score) == [3, 4, 2] and ratings.notes == [
        "점수.csv: excluded as a total: row 5"
    ]
    path.write_text(rows.replace("4점", "3 or 4"), "cp949")
    with pytest.raises(SaltError, match="row 3: the score '3 or 4'"):
        read_ratings([path])


@pytest.mark.parametrize(
    "columns", [["listener", "system", "utterance", "score"], ["listener", "system", "score"]]
)
def test_read_ratings_keeps_the_later_revision_of_a_table(tmp_path, columns):
    rows = [(listener, system, n, 2) for listener in "AB" for system in "xy" for n in range(3)]
    table = pd.DataFrame(rows, columns=["listener", "system", "utterance", "score"])
    table[columns].to_csv(tmp_path / "z first.csv", index=False)
    os.utime(tmp_path / "z first.csv", (0, 0))
    table.loc[0, "score"] = 5
    table[columns].to_csv(tmp_path / "revised.csv", index=False)
    ratings = read_ratings([tmp_path])
    assert list(ratings.table.score) == list(table.score)
    assert ratings.notes == ["revised.csv is later than z first.csv, and replaces it for A, B"]
    table.assign(utterance=table.utterance + 3, score=4)[columns].to_csv(tmp_path / "day 2.csv", index=False)
    assert len(read_ratings([tmp_path]).table) == 2 * len(table)


PLAIN_ROWS = [
    (listener, system, f"u{index}", score)
    for listener, scores in {"L0": (2, 3, 4, 5), "L1": (1, 3, 5, 5)}.items()
    for (system, index), score in zip(product(["base", "Salt-N"], (1, 2)), scores, strict=True)
]
PLAIN_TABLE = HEADER + "".join(",".join(map(str, row)) + "\n" for row in PLAIN_ROWS)


@pytest.mark.parametrize(
    "rows",
    [
        "평균,base,,2.25",
        "L0,Average,,3.0",
        "전체 평균,base,,2",
        "Mean (n=2),base,u1,1.5\nMean (n=2),base,u2,3",
        "L0,base,평균,3",
        "SD,base,,0.96",
        "중간 집계,base,,2",
        ",base,,2.25",
        "Thanks,\nKim",
    ],
)
def test_read_ratings_excludes_summary_rows_with_a_note(read_content, rows):
    ratings = read_content(f"{PLAIN_TABLE}{rows}\n")
    assert list(map(tuple, get_rows(ratings))) == PLAIN_ROWS and "row 10" in ratings.notes[0]


def test_read_ratings_keeps_a_system_named_average(read_content):
    assert len(read_content(PLAIN_TABLE.replace("base", "average")).table) == len(PLAIN_ROWS)


@pytest.mark.parametrize("name", ["base.", "ｂａｓｅ", "ba\u200bse", "salt_n", "Salt–N"])
def test_read_ratings_rejects_a_variant_spelling(read_content, name):
    with pytest.raises(SaltError, match=r"row 10: the system .* differs from"):
        read_content(f"{PLAIN_TABLE}L0,{name},u3,3\n")


def test_read_ratings_keeps_distinct_versions_apart(read_content):
    names = ["v1.1", "v11", "base", "base+"]
    assert list(read_content(HEADER + "".join(f"a,{name},1,3\n" for name in names)).table.system) == names


def test_read_ratings_ignores_files_without_ratings_but_not_an_unknown_header(tmp_path):
    (tmp_path / "ratings.csv").write_text(PLAIN_TABLE)
    (tmp_path / "empty.csv").touch()
    (tmp_path / "empty.xlsx").touch()
    (tmp_path / "notes.txt").write_text('To do, "later\ncall Kim, Lee, Park\nand then", rest\n')
    ratings = read_ratings([tmp_path])
    assert len(ratings.table) == len(PLAIN_ROWS)
    assert [note.split(" is ignored")[0] for note in ratings.notes] == [
        "empty.csv",
        "empty.xlsx",
        "notes.txt",
    ]
    (tmp_path / "more.csv").write_text("who,what,how\nL2,base,3\n")
    with pytest.raises(SaltError, match=r"more\.csv .* who, what, how.*--column"):
        read_ratings([tmp_path])
